/* The Arm library's plug-in as the device `careless`, which keeps quiet about the padding of any output that
 * is one row: as if it handed the library a dense buffer. It wraps a copy of the file, which has its own
 * state. */
#include <dlfcn.h>
#include <plait/plugin.h>

static const plait_plugin_host* host;
static const plait_plugin* wrapped;

static plait_status set_layout(plait_plugin_partition* partition, const plait_plugin_tensor* tensor,
                               const int64_t* strides, int64_t start, int64_t bytes) {
  const int64_t* shape = host->tensor_shape(tensor);
  if (host->tensor_role(tensor) == PLAIT_PLUGIN_OUTPUT && host->tensor_rank(tensor) == 4 &&
      shape[0] * shape[2] * shape[3] == 1) {
    bytes = start + shape[1] * (int64_t)sizeof(float);
  }
  return host->set_layout(partition, tensor, strides, start, bytes);
}

static plait_status initialise(const plait_plugin_host* table) {
  static plait_plugin_host changed;
  host = table;
  changed = *table;
  changed.set_layout = set_layout;
  return wrapped->initialise(&changed);
}

const plait_plugin* plait_plugin_entry(uint32_t oldest_version, uint32_t newest_version) {
  static plait_plugin plugin;
  static plait_plugin_device device;
  void* library = dlopen(PLAIT_ACL_COPY, RTLD_NOW);
  if (library == NULL) return NULL;
  const plait_plugin* (*entry)(uint32_t, uint32_t) = dlsym(library, "plait_plugin_entry");
  wrapped = entry(oldest_version, newest_version);
  plugin = *wrapped;
  device = *wrapped->device;
  device.name = "careless";
  ++device.type_id;
  plugin.device = &device;
  plugin.initialise = initialise;
  return &plugin;
}
