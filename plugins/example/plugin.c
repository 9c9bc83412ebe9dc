/* The plug-in's tables, and its device's memory. */
#include <stdlib.h>
#include <string.h>

#include "example.h"

enum { ALIGNMENT = 128 };

const plait_plugin_host* host;

plait_status out_of_memory(void) { return host->fail(PLAIT_DEVICE_ERROR, "out of memory"); }

/* plait holds only this handle, and never looks behind it. */
typedef struct Memory {
  char* bytes;
} Memory;

char* address_of(plait_plugin_pointer pointer) { return ((Memory*)pointer.memory)->bytes + pointer.offset; }

static plait_status allocate(void* device, size_t size, void** handle) {
  (void)device;
  Memory* memory = malloc(sizeof *memory);
  void* bytes = NULL;
  if (memory == NULL || posix_memalign(&bytes, ALIGNMENT, size) != 0) {
    free(memory);
    return out_of_memory();
  }
  memory->bytes = bytes;
  *handle = memory;
  return PLAIT_OK;
}

static void release(void* device, void* handle) {
  (void)device;
  free(((Memory*)handle)->bytes);
  free(handle);
}

typedef struct Copy {
  Job job;
  char* to;
  const char* from;
  size_t to_pitch, from_pitch, rows, row_bytes;
} Copy;

static void run_copy(Job* job) {
  const Copy* copy = (const Copy*)job;
  for (size_t row = 0; row < copy->rows; ++row) {
    memcpy(copy->to + row * copy->to_pitch, copy->from + row * copy->from_pitch, copy->row_bytes);
  }
}

static plait_status enqueue_copy(void* stream, Copy copy) {
  Copy* queued = malloc(sizeof *queued);
  if (queued == NULL) return out_of_memory();
  *queued = copy;
  enqueue(stream, &queued->job);
  return PLAIT_OK;
}

static plait_status upload(void* stream, plait_plugin_pointer to, const void* from, size_t rows,
                           size_t row_bytes, size_t pitch) {
  return enqueue_copy(stream, (Copy){{run_copy}, address_of(to), from, pitch, row_bytes, rows, row_bytes});
}

static plait_status download(void* stream, void* to, plait_plugin_pointer from, size_t rows, size_t row_bytes,
                             size_t pitch) {
  return enqueue_copy(stream, (Copy){{run_copy}, to, address_of(from), row_bytes, pitch, rows, row_bytes});
}

static const char* describe(size_t index) {
  return index == 0 ? "An imaginary accelerator for Relu, Add and pooling" : NULL;
}

static const plait_plugin_device device = {
    .size = sizeof(plait_plugin_device),
    .name = "example",
    .type_id = 1000,
    /* Every thread and lock belongs to a stream, and a forked child gets new streams. */
    .flags = PLAIT_PLUGIN_THREAD_SAFE | PLAIT_PLUGIN_FORK_SAFE,
    .alignment = ALIGNMENT,
    .row_padding = LANES * sizeof(float),
    .describe = describe,
    .claim = claim,
    .compile = compile,
    .launch = launch,
    .destroy_executable = destroy_executable,
    .allocate = allocate,
    .release = release,
    .upload = upload,
    .download = download,
    .create_stream = create_stream,
    .finish = finish,
    .destroy_stream = destroy_stream,
    .record_event = record_event,
    .wait_event = wait_event,
    .destroy_event = destroy_event,
};

static plait_status initialise(const plait_plugin_host* table) {
  host = table;
  return register_functions();
}

const plait_plugin* plait_plugin_entry(uint32_t oldest_version, uint32_t newest_version) {
  /* It speaks one version, so there is nothing to choose. */
  (void)oldest_version;
  (void)newest_version;
  static const plait_plugin plugin = {
      .size = sizeof(plait_plugin),
      .version = PLAIT_PLUGIN_VERSION,
      .host_size = sizeof(plait_plugin_host),
      .initialise = initialise,
      .device = &device,
  };
  return &plugin;
}
