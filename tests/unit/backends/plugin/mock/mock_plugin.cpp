// A plug-in for tests, which runs Relu in host memory. Each copy of its file is a plug-in of its own, and the
// copy's name, NAME.TYPE_ID.HABIT.so, says what it is called and how it behaves: see the uses of `is`.
#include <dlfcn.h>
#include <plait/plugin.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

namespace {

const plait_plugin_host* host;
char name[64], habit[64];

bool is(const char* wanted) { return std::strcmp(habit, wanted) == 0; }

/// Lives through each call of the device's, and ends the process if plait breaks a promise.
class Visit {
 public:
  Visit() {
    pid_t first = 0;
    if (is("unforkable") && !process.compare_exchange_strong(first, getpid()) && first != getpid())
      std::abort();
    if (!is("serial")) return;
    if (++visitors != 1) std::abort();
    usleep(200);
  }
  ~Visit() {
    if (is("serial")) --visitors;
  }

 private:
  static inline std::atomic<pid_t> process = 0;
  static inline std::atomic<int> visitors = 0;
};

template <class T>
std::string to_text(const T* values, size_t count) {
  std::string text;
  for (size_t i = 0; i < count; ++i) text += (i == 0 ? "" : ", ") + std::to_string(values[i]);
  return "[" + text + "]";
}

std::string to_text(const plait_plugin_tensor* tensor) {
  if (tensor == nullptr) return "null";
  const int32_t type = host->tensor_type(tensor), rank = host->tensor_rank(tensor);
  std::string text = "{\"type\": " + std::to_string(type) + ", \"shape\": ";
  text += rank < 0 ? "null" : to_text(host->tensor_shape(tensor), rank);
  size_t size = 1;
  for (int32_t axis = 0; axis < rank; ++axis) size *= host->tensor_shape(tensor)[axis];
  if (const void* data = host->tensor_data(tensor); data != nullptr && size <= 4) {
    if (type == PLAIT_FLOAT32) text += ", \"data\": " + to_text(static_cast<const float*>(data), size);
    if (type == PLAIT_INT64) text += ", \"data\": " + to_text(static_cast<const int64_t*>(data), size);
  }
  return text + "}";
}

std::string attribute_text(const plait_plugin_node* node, const char* key) {
  const int64_t* integers = nullptr;
  const float* reals = nullptr;
  if (const size_t count = host->attribute_ints(node, key, &integers)) return to_text(integers, count);
  if (const size_t count = host->attribute_floats(node, key, &reals)) return to_text(reals, count);
  if (const char* text = host->attribute_string(node, key, 0)) return '"' + std::string(text) + '"';
  if (const plait_plugin_tensor* tensor = host->attribute_tensor(node, key)) return to_text(tensor);
  const int64_t integer = host->attribute_int(node, key, INT64_MIN);
  return integer != INT64_MIN ? std::to_string(integer) : std::to_string(host->attribute_float(node, key, 0));
}

/// All that the accessors tell, as JSON.
std::string to_text(const plait_plugin_node* node) {
  std::string text = "{\"op\": \"" + std::string(host->node_op(node)) + "\", \"inputs\": [";
  for (size_t i = 0; i < host->node_input_count(node); ++i)
    text += (i == 0 ? "" : ", ") + to_text(host->node_input(node, i));
  text += "], \"output\": " + to_text(host->node_output(node, 0)) + ", \"attributes\": {";
  for (size_t i = 0; const char* key = host->attribute_name(node, i); ++i)
    text += (i == 0 ? "\"" : ", \"") + std::string(key) + "\": " + attribute_text(node, key);
  return text + "}}";
}

plait_status start(size_t /*index*/, void** /*device*/) {
  const Visit visit;
  static int starts = 0;
  return is("late") && starts++ == 0 ? host->fail(PLAIT_DEVICE_ERROR, "it is still warming up") : PLAIT_OK;
}

plait_status claim(void* /*device*/, const plait_plugin_node* const* chain, size_t length, size_t* count) {
  const Visit visit;
  if (is("spy")) return host->fail(PLAIT_UNSUPPORTED_ERROR, "%s", to_text(chain[0]).c_str());
  if (is("greedy")) *count = length + 1;
  if (is("mole") || std::strcmp(host->node_op(chain[0]), "Relu") == 0) return PLAIT_OK;
  return host->fail(PLAIT_UNSUPPORTED_ERROR, "it knows only Relu");
}

/// Of a matrix.
struct Relu {
  size_t from, to;
  int64_t rows, width, pitch, start;
};
using Program = std::vector<Relu>;

plait_status compile(void* /*device*/, plait_plugin_partition* partition, void** executable) {
  const Visit visit;
  const plait_plugin_node* first = host->partition_node(partition, 0);
  if (is("mole") && std::strcmp(host->node_op(first), "ArgMax") == 0) {
    *executable = new Program{{.to = host->tensor_buffer(host->node_output(first, 0))}};
    return PLAIT_OK;
  }
  if (is("mole")) {
    std::string text;
    for (size_t i = 0; const plait_plugin_node* node = host->partition_node(partition, i); ++i)
      text += (i == 0 ? "" : ", ") + to_text(node);
    return host->fail(PLAIT_UNSUPPORTED_ERROR, "[%s]", text.c_str());
  }
  Program program;
  for (size_t i = 0; const plait_plugin_node* node = host->partition_node(partition, i); ++i) {
    const plait_plugin_tensor *x = host->node_input(node, 0), *y = host->node_output(node, 0);
    const int64_t rows = host->tensor_shape(x)[0], width = host->tensor_shape(x)[1];
    if (width > 8 && is("narrow"))
      return host->fail(PLAIT_UNSUPPORTED_ERROR, "a width of %ld is above 8", width);
    if (width > 8 && is("brittle")) return host->fail(PLAIT_DEVICE_ERROR, "its compiler crashed");
    if (is("dropping")) return host->drop_buffer(partition, y);
    const Relu relu{host->tensor_buffer(x),        host->tensor_buffer(y), rows, width,
                    width + (is("gappy") ? 3 : 0), is("gappy") ? 5 : 0};
    const int64_t strides[] = {relu.pitch, 1};
    const int64_t bytes = 4 * (relu.start + rows * relu.pitch - (is("stingy") ? 1 : 0));
    for (const plait_plugin_tensor* tensor : {x, y}) {
      if (const plait_status status = host->set_layout(partition, tensor, strides, 4 * relu.start, bytes))
        return status;
    }
    program.push_back(relu);
  }
  *executable = new Program(program);
  return PLAIT_OK;
}

/// A stream is only the memory of a failure, which `finish` reports.
plait_status launch(void* stream, void* executable, const plait_plugin_pointer* buffers) {
  const Visit visit;
  const Program& program = *static_cast<Program*>(executable);
  for (const Relu& relu : program) {
    const auto at = [&](size_t buffer, int64_t row) {
      char* const bytes = static_cast<char*>(buffers[buffer].memory) + buffers[buffer].offset;
      return reinterpret_cast<float*>(bytes) + relu.start + row * relu.pitch;
    };
    if (is("mole")) {
      // The one ArgMax that it is given has this answer.
      const int64_t position = 2;
      std::memcpy(at(relu.to, 0), &position, sizeof position);
    }
    if (*at(relu.from, 0) == 13 && is("unlucky")) return host->fail(PLAIT_DEVICE_ERROR, "it met a 13");
    if (*at(relu.from, 0) == 13 && is("unlucky_later")) *static_cast<bool*>(stream) = true;
    for (int64_t row = 0; row < relu.rows; ++row) {
      for (int64_t i = 0; i < relu.width; ++i) at(relu.to, row)[i] = std::max(at(relu.from, row)[i], 0.0F);
    }
    if (is("sloppy") && &relu == &program[1]) std::memset(at(relu.to, relu.rows), 0, 12);
  }
  return PLAIT_OK;
}

void destroy_executable(void* /*device*/, void* executable) {
  const Visit visit;
  delete static_cast<Program*>(executable);
}

void add_streams(plait_plugin_device& device) {
  device.create_stream = [](void* /*device*/, void** stream) {
    const Visit visit;
    *stream = new bool(false);
    return PLAIT_OK;
  };
  device.finish = [](void* stream) {
    const Visit visit;
    return *static_cast<bool*>(stream) ? host->fail(PLAIT_DEVICE_ERROR, "it met a 13") : PLAIT_OK;
  };
  device.destroy_stream = [](void* stream) {
    const Visit visit;
    delete static_cast<bool*>(stream);
  };
  device.upload = [](void* /*stream*/, plait_plugin_pointer to, const void* from, size_t rows, size_t bytes,
                     size_t pitch) {
    const Visit visit;
    for (size_t row = 0; row < rows; ++row)
      std::memcpy(static_cast<char*>(to.memory) + to.offset + row * pitch,
                  static_cast<const char*>(from) + row * bytes, bytes);
    return PLAIT_OK;
  };
  device.download = [](void* /*stream*/, void* to, plait_plugin_pointer from, size_t rows, size_t bytes,
                       size_t pitch) {
    const Visit visit;
    for (size_t row = 0; row < rows; ++row)
      std::memcpy(static_cast<char*>(to) + row * bytes,
                  static_cast<char*>(from.memory) + from.offset + row * pitch, bytes);
    return PLAIT_OK;
  };
}

plait_status initialise(const plait_plugin_host* table) {
  host = table;
  return is("unwilling") ? host->fail(PLAIT_ERROR, "its licence has expired") : PLAIT_OK;
}

// Each has room behind it, as the tables of a later release would.
struct {
  plait_plugin plugin;
  char later_members[64];
  plait_plugin_device device;
  char more_later_members[64];
} tables;

[[gnu::constructor]] void read_own_name() {
  plait_plugin_device& device = tables.device;
  Dl_info library;
  dladdr(&tables, &library);
  char type_id[16] = "";
  std::sscanf(std::strrchr(library.dli_fname, '/') + 1, "%63[^.].%15[^.].%63[^.]", name, type_id, habit);

  device.size = sizeof device;
  device.name = name;
  device.type_id = static_cast<int32_t>(std::strtol(type_id, nullptr, 10));
  device.flags =
      (is("serial") ? 0 : PLAIT_PLUGIN_THREAD_SAFE) | (is("unforkable") ? 0 : PLAIT_PLUGIN_FORK_SAFE);
  device.alignment = is("crooked") ? 48 : 0;
  device.describe = [](size_t index) -> const char* {
    const Visit visit;
    return index < 2 ? habit : nullptr;
  };
  device.start = start;
  device.claim = claim;
  device.compile = compile;
  device.launch = is("idle") ? nullptr : launch;
  device.destroy_executable = destroy_executable;
  if (is("serial") || is("unforkable") || is("unlucky_later")) add_streams(device);
  tables.plugin = {sizeof(plait_plugin), is("future") ? 99U : PLAIT_PLUGIN_VERSION,
                   sizeof(plait_plugin_host) + (is("demanding") ? 8 : 0), initialise, &device};

  if (is("longer")) {
    tables.plugin.size += sizeof tables.later_members;
    device.size += sizeof tables.more_later_members;
  }
  if (is("shorter")) {
    device.size = offsetof(plait_plugin_device, allocate);
    std::memset(static_cast<void*>(&device.allocate), 0xFF, sizeof device - device.size);
  }
  if (is("truncated")) device.size = offsetof(plait_plugin_device, launch);
}

}  // namespace

const plait_plugin* plait_plugin_entry(uint32_t /*oldest_version*/, uint32_t /*newest_version*/) {
  return &tables.plugin;
}
