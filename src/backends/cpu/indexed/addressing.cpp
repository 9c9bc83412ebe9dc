#include "backends/cpu/indexed/addressing.hpp"

#include "ops/support/indexing.hpp"

namespace plait::cpu {

Addressing Addressing::of_axis(const Shape& data, const Place& indices, int64_t axis) {
  const size_t along = resolve_axis(axis, data.size());
  Addressing result(indices);
  result.length_ = element_count(data.slice(along + 1, data.size()));
  result.sizes_ = {data[along]};
  result.strides_ = {result.length_};
  result.rows_.add(element_count(data.slice(0, along)), {data[along] * result.length_, 0});
  result.rows_.add(result.run_ = indices.size(), {0, 1});
  result.columns_ = result.rows_.take_innermost();
  return result;
}

Addressing Addressing::of_elements(const Shape& data, const Place& indices, int64_t axis) {
  const size_t along = resolve_axis(axis, data.size());
  const Strides strides = dense_strides(data);
  Addressing result(indices);
  result.sizes_ = {data[along]};
  result.strides_ = {strides[along]};
  for (size_t i = 0; i < data.size(); ++i)
    result.rows_.add(indices.shape[i], {i == along ? 0 : strides[i], indices.strides[i]});
  result.columns_ = result.rows_.take_innermost();
  result.run_ = element_count(indices.shape.slice(along, data.size()));
  return result;
}

Addressing Addressing::of_slices(const Shape& data, const Place& indices, size_t batch_axes) {
  const int64_t depth = indices.shape.back();
  Addressing result(indices);
  result.sizes_ = data.slice(batch_axes, batch_axes + depth);
  result.strides_ = dense_strides(data).slice(batch_axes, batch_axes + depth);
  result.length_ = element_count(data.slice(batch_axes + depth, data.size()));
  result.run_ = element_count(indices.shape.slice(batch_axes, indices.rank() - 1));
  result.rows_.add(element_count(data.slice(0, batch_axes)),
                   {element_count(data.slice(batch_axes, data.size())), result.run_ * depth});
  result.rows_.add(result.run_, {0, depth});
  result.columns_ = result.rows_.take_innermost();
  return result;
}

template <class Index>
void Addressing::find_in_row(const Index* indices, int64_t start, int64_t count, int64_t* offsets) const {
  const int64_t data_step = columns_.strides[0], index_step = columns_.strides[1];
  const auto add_axis = [&](size_t axis, const auto& base) {
    const int64_t size = sizes_[axis], stride = strides_[axis];
#pragma GCC unroll 2
    for (int64_t i = 0; i < count; ++i) {
      int64_t index = indices[i * index_step + axis];
      if (static_cast<uint64_t>(index) >= static_cast<uint64_t>(size)) [[unlikely]]
        index = resolve_index(index, size);
      offsets[i] = base(i) + index * stride;
    }
  };
  const auto unindexed = [=](int64_t i) { return start + i * data_step; };
  for (int64_t i = 0; sizes_.empty() && i < count; ++i) offsets[i] = unindexed(i);
  if (!sizes_.empty()) add_axis(0, unindexed);
  for (size_t axis = 1; axis < sizes_.size(); ++axis) add_axis(axis, [=](int64_t i) { return offsets[i]; });
}

void Addressing::find(const Frame& frame, int64_t first, int64_t count, int64_t* offsets) const {
  int64_t row = first / columns_.count, column = first % columns_.count;
  Nest::Offsets at = rows_.offsets(row);
  const Nest::Loop next = rows_.loops().empty() ? Nest::Loop() : rows_.loops().back();
  for (int64_t within = row % next.count; count > 0; column = 0) {
    const int64_t taken = std::min(count, columns_.count - column);
    const int64_t start = at[0] + column * columns_.strides[0], index = at[1] + column * columns_.strides[1];
    are_wide_ ? find_in_row(frame.at<int64_t>(indices_) + index, start, taken, offsets)
              : find_in_row(frame.at<int32_t>(indices_) + index, start, taken, offsets);
    offsets += taken, count -= taken, ++row;
    if (++within == next.count) within = 0;
    at = within == 0 ? rows_.offsets(row) : Nest::Offsets{at[0] + next.strides[0], at[1] + next.strides[1]};
  }
}

}  // namespace plait::cpu
