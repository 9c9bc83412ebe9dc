#include "backends/plugin/backend.hpp"

#include "backends/plugin/handles.hpp"
#include "backends/plugin/layout.hpp"
#include "backends/plugin/onnx_form.hpp"
#include "backends/plugin/partition_op.hpp"

namespace plait::plugin {
namespace {

/// A partition that the plug-in has compiled, and where each of its buffers begins.
class Executable {
 public:
  /// Throws Refused.
  Executable(Context context, plait_plugin_partition& partition) : context_(context) {
    const auto refusal = context_.gate.ask("compile a partition", [&] {
      return context_.gate.table.compile(context_.device, &partition, &handle_);
    });
    if (refusal) throw Refused(*refusal);
  }
  ~Executable() {
    context_.gate.dispose([&] { context_.gate.table.destroy_executable(context_.device, handle_); });
  }
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;

  /// Takes the plug-in's next buffer. `contents`, unless it is null, are uploaded before each launch.
  void add_buffer(Address start, Tensor contents = {}) { buffers_.push_back({start, std::move(contents)}); }

  void launch(const Frame& frame) const {
    std::vector<plait_plugin_pointer> pointers;
    pointers.reserve(buffers_.size());
    for (const auto& [start, contents] : buffers_) {
      const DevicePointer pointer = frame.on_device(start);
      if (contents) frame.stream->upload(pointer, contents.data(), CopyRows::one(contents.bytes()));
      pointers.push_back({pointer.handle, pointer.offset});
    }
    context_.gate.call("launch a partition", [&] {
      return context_.gate.table.launch(handle_of(*frame.stream), handle_, pointers.data());
    });
  }

 private:
  struct Buffer {
    Address start;
    Tensor contents;
  };

  Context context_;
  void* handle_ = nullptr;
  std::vector<Buffer> buffers_;
};

class PartitionKernel final : public Kernel {
 public:
  PartitionKernel(Context context, OpPtr op)
      : context_(context), op_(std::static_pointer_cast<const PartitionOp>(std::move(op))) {}

  bool lower(Lowering& lowering) const override {
    const std::vector<Fact> facts = op_->infer(lowering.facts());
    plait_plugin_partition partition;
    describe(facts, partition);
    const auto executable = std::make_shared<Executable>(context_, partition);

    std::vector<std::optional<Place>> places(facts.size());
    for (const plait_plugin_tensor& tensor : partition.buffers) {
      if (tensor.dropped) {
        executable->add_buffer({});
        continue;
      }
      const Place place = find_room(tensor, lowering);
      executable->add_buffer({place.address.buffer, place.address.offset - tensor.layout.start},
                             tensor.elements ? laid_out(tensor.elements, tensor.layout) : Tensor());
      if (tensor.role == PLAIT_PLUGIN_OUTPUT) places[tensor.value->id] = place;
    }
    for (size_t i = 0; i < lowering.output_count(); ++i) {
      const size_t id = op_->graph().outputs()[i]->id;
      lowering.alias(i, places[id] ? *places[id] : lowering.constant(known_elements(facts[id])));
    }
    lowering.emit(context_.gate.table.name, 0,
                  [executable](const Frame& frame) { executable->launch(frame); });
    return true;
  }

 private:
  void describe(const std::vector<Fact>& facts, plait_plugin_partition& partition) const {
    for (const Node& node : op_->graph().nodes()) {
      if (node.on_host) continue;
      Attributes attributes = onnx_attributes(node).value();
      resolve_window(node.op->name(), input_facts(node, facts), attributes);
      partition.add(node, std::move(attributes), facts);
    }
    for (plait_plugin_tensor& tensor : partition.buffers) {
      const Node* const owner = tensor.layout.owner;
      tensor.dropped = element_count(tensor.shape) == 0;
      require<Refused>(!tensor.dropped || tensor.elements,
                       "{} has the empty tensor {}{}, which plug-ins do not take", owner->label(),
                       tensor.type, tensor.shape);
      tensor.layout = padded_rows(tensor.type, tensor.shape, context_.gate.table.row_padding);
      tensor.layout.owner = owner;
    }
  }

  Place find_room(const plait_plugin_tensor& tensor, Lowering& lowering) const {
    if (tensor.role != PLAIT_PLUGIN_INPUT)
      return lowering.temporary(tensor.type, tensor.shape, tensor.layout);
    const std::vector<Value*>& inputs = op_->graph().inputs();
    return lowering.input(std::find(inputs.begin(), inputs.end(), tensor.value) - inputs.begin(),
                          tensor.layout);
  }

  Context context_;
  std::shared_ptr<const PartitionOp> op_;
};

class PluginBackend final : public Backend {
 public:
  PluginBackend(Context context, StartedDevice& device) : context_(context), device_(device) {}

  std::string_view name() const override { return device_.name(); }
  StartedDevice* device() const override { return &device_; }
  void rewrite(Graph& graph) const override { collapse(graph); }

  std::unique_ptr<Kernel> compile(const Node& node) const override {
    return std::make_unique<PartitionKernel>(context_, node.op);
  }

  /// Never needed, as `check_layout` lets only row-major tensors cross the border.
  Copier copier() const override {
    return [](const Place&, const Place&) -> Step { throw Refused("a plug-in cannot rearrange a tensor"); };
  }

  Claim claim(std::span<const Node* const> chain) const override {
    plait_plugin_partition offered;
    std::vector<const plait_plugin_node*> handles;
    for (const Node* node : chain) {
      std::optional<Attributes> attributes = onnx_attributes(*node);
      if (!attributes) break;
      handles.push_back(&offered.add(*node, std::move(*attributes)));
    }
    if (handles.empty()) {
      return {.reason = fmt::format("{} is no operator of ONNX's, and plug-ins see only those",
                                    chain[0]->op->name())};
    }
    size_t count = 1;
    const plait_plugin_device& table = context_.gate.table;
    const auto refusal = context_.gate.ask("answer about " + chain[0]->label(), [&] {
      return table.claim(context_.device, handles.data(), handles.size(), &count);
    });
    if (refusal) return {.reason = *refusal};
    require<DeviceError>(count >= 1 && count <= handles.size(),
                         "device '{}' claimed {} nodes at {}; expected from 1 to {}", table.name, count,
                         chain[0]->label(), handles.size());
    return {.count = count};
  }

 private:
  Context context_;
  StartedDevice& device_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(Context context, StartedDevice& device) {
  return std::make_unique<PluginBackend>(context, device);
}

}  // namespace plait::plugin
