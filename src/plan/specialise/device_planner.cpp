#include "plan/specialise/device_planner.hpp"

#include "base/checked.hpp"

namespace plait {
namespace {

/// Row-major, but for gaps.
bool is_in_order(const Place& place) {
  int64_t extent = 1;
  for (size_t axis = place.rank(); axis-- > 0;) {
    if (place.shape[axis] == 1) continue;
    if (place.strides[axis] < extent) return false;
    extent += (place.shape[axis] - 1) * place.strides[axis];
  }
  return true;
}

/// Cuts the copy between a dense tensor of the host's and a place that is in order into sets of even rows.
void add_transfers(std::vector<Plan::Transfer>& transfers, Plan::Buffer host, const Place& place) {
  const auto element = static_cast<int64_t>(size_of(place.type));
  size_t outer = place.rank();
  const auto take_evenly_spaced = [&](int64_t stride) {
    int64_t count = 1;
    while (outer > 0 && (place.shape[outer - 1] == 1 || place.strides[outer - 1] == stride * count)) {
      count *= place.shape[--outer];
    }
    return count;
  };
  const int64_t columns = take_evenly_spaced(1);
  const int64_t pitch = outer > 0 ? place.strides[outer - 1] : columns;
  const int64_t count = take_evenly_spaced(pitch);
  const CopyRows rows{static_cast<size_t>(count), static_cast<size_t>(columns * element),
                      static_cast<size_t>(pitch * element)};
  for (int64_t set = 0; set < place.size() / (count * columns); ++set) {
    Address address = place.address;
    int64_t rest = set;
    for (size_t axis = outer; axis-- > 0; rest /= place.shape[axis]) {
      address.offset += rest % place.shape[axis] * place.strides[axis] * element;
    }
    transfers.push_back({host, set * rows.count * rows.bytes, address, rows});
  }
}

}  // namespace

Place DevicePlanner::input(size_t index, const Layout& layout) {
  const Slot slot = current_->inputs[index];
  if (!schedule_.is_input(slot) && !facts_.is_known(slot)) return Planner::input(index, layout);
  return upload(source_of(slot), temporary(facts_[slot].type, facts_.shape(slot), layout));
}

Place DevicePlanner::fetch(Slot slot) {
  if (!schedule_.residents.contains(slot)) return Planner::fetch(slot);
  const Shape shape = facts_.shape(slot);
  return {add_buffer({BufferKind::resident, slot}), facts_[slot].type, shape, dense_strides(shape)};
}

Place DevicePlanner::bring_in(Plan::Buffer source, DataType type, const Shape& shape) {
  return upload(source, temporary(type, shape, row_major(shape.size())));
}

Place DevicePlanner::upload(Plan::Buffer source, const Place& place) {
  if (place.size() == 0) return place;
  require<DeviceError>(is_in_order(place),
                       "the device asked for an input with strides {}, which are not in order",
                       place.strides);
  allocations_[place.address.buffer].first = 0;
  add_transfers(plan_.uploads, source, place);
  note_if_whole(place, plan_.uploads.back());
  return place;
}

void DevicePlanner::deliver(size_t index, const Place& place) {
  if (place.size() == 0) return;
  Place ordered = used(place);
  if (!is_in_order(place)) {
    ordered = temporary(place.type, place.shape, row_major(place.rank()));
    copy(place, ordered);
  }
  add_transfers(plan_.downloads, {BufferKind::output, index}, ordered);
  note_if_whole(ordered, plan_.downloads.back());
}

void DevicePlanner::note_if_whole(const Place& place, Plan::Transfer& transfer) {
  const uint32_t buffer = place.address.buffer;
  transfer.is_whole = transferred_.insert(buffer).second && plan_.buffers[buffer].kind == BufferKind::arena &&
                      place.is_dense(row_major(place.rank())) &&
                      plan_.bounds[buffer].bytes == place.size() * size_of(place.type);
}

void DevicePlanner::lower_without_kernel(const Node& node) {
  fail<Refused>("it has no kernel for {} with these shapes", node.label());
}

Address DevicePlanner::add_to_arena(int64_t bytes, const Node* owner) {
  const DeviceAttributes& attributes = schedule_.device->attributes();
  const int64_t touched = checked_add(bytes, attributes.tail_padding);
  // If every size is a multiple of the alignment, so is every offset.
  const auto alignment = static_cast<int64_t>(attributes.alignment);
  const int64_t padded = checked_add(std::max<int64_t>(touched, 1), alignment - 1) / alignment * alignment;
  const Address address = add_buffer({BufferKind::arena}, padded);
  if (owner == nullptr && current_ != nullptr) owner = current_->node;
  plan_.bounds.resize(address.buffer + 1);
  plan_.bounds.back() = {static_cast<size_t>(touched), owner};
  return address;
}

}  // namespace plait
