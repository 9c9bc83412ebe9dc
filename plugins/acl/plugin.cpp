// The device `acl`: the Arm Compute Library's NEON functions. They work in host memory and on the calling
// thread, so the device needs no memory or streams of its own.
#include <arm_compute/runtime/Scheduler.h>

#include <algorithm>

#include "layers.hpp"
#include "scheduler.hpp"

namespace acl {
namespace {

struct Layer {
  std::string_view op;
  size_t (*check)(const Chain& chain);
  void (*build)(const Chain& chain, Network& network);
};

constexpr Layer layers[] = {
    {"Conv", check_convolution, build_convolution},
    {"QLinearConv", check_convolution, build_convolution},
    {"Gemm", check_dense, build_dense},
    {"MatMul", check_dense, build_dense},
    {"QLinearMatMul", check_dense, build_dense},
    {"MaxPool", check_pooling, build_pooling},
    {"AveragePool", check_pooling, build_pooling},
    {"LpPool", check_pooling, build_pooling},
    {"GlobalMaxPool", check_pooling, build_pooling},
    {"GlobalAveragePool", check_pooling, build_pooling},
    {"GlobalLpPool", check_pooling, build_pooling},
    {"DequantizeLinear", check_quantized_pooling, build_pooling},
    {"Relu", check_arithmetic, build_relu},
    {"Add", check_arithmetic, build_arithmetic},
    {"Max", check_arithmetic, build_arithmetic},
    {"Concat", check_concat, build_concat},
    {"Reshape", check_reshape, build_reshape},
    {"Flatten", check_reshape, build_reshape},
    {"Squeeze", check_reshape, build_reshape},
    {"Unsqueeze", check_reshape, build_reshape},
    {"Identity", check_reshape, build_reshape},
};

const Layer& layer_of(Node node) {
  const auto* const found = std::find_if(std::begin(layers), std::end(layers),
                                         [&](const Layer& layer) { return layer.op == node.op(); });
  decline_unless(found != std::end(layers),
                 std::string("the plug-in has no layer for ") + host->node_op(node.handle));
  return *found;
}

/// No exception may reach plait.
template <class Body>
plait_status guarded(const Body& body) {
  try {
    body();
    return PLAIT_OK;
  } catch (const Declined& declined) {
    return host->fail(PLAIT_UNSUPPORTED_ERROR, "%s", declined.what());
  } catch (const std::exception& error) {
    return host->fail(PLAIT_DEVICE_ERROR, "%s", error.what());
  }
}

plait_status start(size_t /*index*/, void** /*device*/) {
  return guarded([] { arm_compute::Scheduler::set(std::make_shared<InlineScheduler>()); });
}

plait_status claim(void* /*device*/, const plait_plugin_node* const* handles, size_t length, size_t* count) {
  return guarded([&] {
    Chain chain;
    for (size_t i = 0; i < length; ++i) chain.push_back({handles[i]});
    *count = layer_of(chain[0]).check(chain);
  });
}

/// The partition's nodes in order, cut into the chains that `claim` took.
std::vector<Chain> find_chains(const plait_plugin_partition* partition) {
  std::vector<Node> nodes;
  std::multimap<const plait_plugin_tensor*, size_t> readers;
  while (const plait_plugin_node* const handle = host->partition_node(partition, nodes.size())) {
    const Node node{handle};
    for (size_t i = 0; i < node.input_count(); ++i) readers.emplace(node.input(i).handle, nodes.size());
    nodes.push_back(node);
  }
  std::vector<Chain> chains;
  std::vector<bool> taken(nodes.size());
  for (size_t first = 0; first < nodes.size(); ++first) {
    if (taken[first]) continue;
    std::vector<size_t> positions{first};
    Chain chain{nodes[first]};
    while (chain.size() < 3) {
      const Value passed = chain.back().output();
      if (passed.role() != PLAIT_PLUGIN_INNER || readers.count(passed.handle) != 1) break;
      positions.push_back(readers.find(passed.handle)->second);
      chain.push_back(nodes[positions.back()]);
    }
    chain.resize(layer_of(chain[0]).check(chain));
    for (size_t i = 0; i < chain.size(); ++i) taken[positions[i]] = true;
    chains.push_back(std::move(chain));
  }
  return chains;
}

plait_status compile(void* /*device*/, plait_plugin_partition* partition, void** executable) {
  return guarded([&] {
    auto network = std::make_unique<Network>();
    for (const Chain& chain : find_chains(partition)) {
      try {
        network->begin(chain[0]);
        layer_of(chain[0]).build(chain, *network);
        network->written(chain.back().output());
      } catch (const Declined& declined) {
        throw Declined(std::string("at node '") + host->node_name(chain[0].handle) + "', " + declined.what());
      }
    }
    network->complete(partition);
    *executable = network.release();
  });
}

plait_status launch(void* /*stream*/, void* executable, const plait_plugin_pointer* buffers) {
  return guarded([&] { static_cast<Network*>(executable)->run(buffers); });
}

plait_plugin_device make_device() noexcept {
  plait_plugin_device device{sizeof device};
  device.name = "acl";
  device.type_id = 0x41434C;  // "ACL"
  // Not fork-safe: a child could inherit a network that is locked in mid-run.
  device.flags = PLAIT_PLUGIN_THREAD_SAFE;
  // No row padding is declared here, since the library states it for each tensor.
  device.alignment = 64;
  device.describe = [](size_t index) { return index == 0 ? "Arm Compute Library 20.08, NEON" : nullptr; };
  device.start = start;
  device.claim = claim;
  device.compile = compile;
  device.launch = launch;
  device.destroy_executable = [](void* /*device*/, void* executable) {
    delete static_cast<Network*>(executable);
  };
  return device;
}

plait_status initialise(const plait_plugin_host* table) {
  host = table;
  return PLAIT_OK;
}

const plait_plugin_device device = make_device();
const plait_plugin plugin{sizeof(plait_plugin), PLAIT_PLUGIN_VERSION, sizeof(plait_plugin_host), initialise,
                          &device};

}  // namespace
}  // namespace acl

const plait_plugin* plait_plugin_entry(uint32_t /*oldest_version*/, uint32_t /*newest_version*/) {
  return &acl::plugin;
}
