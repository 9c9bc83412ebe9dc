#include "plan/kept/kept_program.hpp"

#include "plan/specialise/reference_step.hpp"

namespace plait {

KeptProgram::KeptProgram(const Subgraph& all, std::optional<size_t> mask)
    : whole_(all, std::vector<const Kernel*>(all.nodes.size()), copy_dense, nullptr), mask_(mask) {}

std::unique_ptr<const KeptProgram> KeptProgram::make(const Program& program, const Backend& cpu,
                                                     std::span<const CachePair> pairs,
                                                     std::optional<size_t> mask) {
  auto kept = std::make_unique<KeptProgram>(program.only_segment().part(), mask);
  auto caches = JoinedCaches::find(kept->whole_, pairs);
  auto split = caches ? LengthSplit::make(kept->whole_, *caches, mask) : std::nullopt;
  if (!caches || !split) return nullptr;
  kept->caches_ = std::move(*caches);
  kept->split_ = std::move(*split);
  kept->make_trunk(program, cpu);
  return kept;
}

const Node& KeptProgram::replace_attention(const ScheduledNode& scheduled) {
  using Input = DotProductAttention::Input;
  const size_t keys = caches_.pair_of(scheduled.inputs[Input::keys]),
               values = caches_.pair_of(scheduled.inputs[Input::values]);
  auto op = std::make_shared<KeptAttention>();
  op->attention = *scheduled.node->op->as<DotProductAttention>();
  op->keys = caches_.parts()[keys];
  op->values = caches_.parts()[values];
  op->mask = slot_of_input(scheduled, Input::mask);
  op->starts = slot_of_input(scheduled, Input::starts);
  op->ends = slot_of_input(scheduled, Input::ends);

  Node& node = attentions_.emplace_back(*scheduled.node);
  node.op = std::move(op);
  node.inputs = {node.input(Input::queries), caches_.join(keys).input(1), caches_.join(values).input(1)};
  return node;
}

void KeptProgram::make_trunk(const Program& program, const Backend& cpu) {
  Subgraph part;
  for (Schedule::Slot slot = 0; whole_.is_input(slot); ++slot) {
    if (caches_.holds(slot) || slot == mask_) continue;
    trunk_inputs_.push_back(slot);
    part.inputs.push_back(whole_.values[slot]);
  }
  for (const Schedule::Slot slot : split_.border) part.inputs.push_back(whole_.values[slot]);
  for (size_t i = 0; i < whole_.outputs.size(); ++i) {
    if (caches_.holds(whole_.outputs[i])) continue;
    trunk_outputs_.push_back(i);
    part.outputs.push_back(whole_.values[whole_.outputs[i]]);
  }
  std::vector<const Kernel*> kernels;
  auto attention = caches_.attentions().begin();
  for (size_t i = 0; i < whole_.nodes.size(); ++i) {
    const ScheduledNode& scheduled = whole_.nodes[i];
    if (attention != caches_.attentions().end() && *attention == &scheduled) {
      part.nodes.push_back(&replace_attention(**attention++));
      kernels.push_back(attention_kernels_.emplace_back(cpu.compile(*part.nodes.back())).get());
    } else if (split_.in_trunk[i]) {
      part.nodes.push_back(scheduled.node);
      kernels.push_back(program.kernel(*scheduled.node));
    }
  }
  trunk_ = std::make_unique<Segment>(std::move(part), kernels, cpu.copier(), nullptr);
}

bool KeptProgram::mixes_lengths() const {
  for (Schedule::Slot slot = 0; whole_.is_input(slot); ++slot) {
    if (caches_.holds(slot) && whole_.values[slot]->fact.shape[0].is_constant()) return false;
  }
  return split_.border.empty();
}

}  // namespace plait
