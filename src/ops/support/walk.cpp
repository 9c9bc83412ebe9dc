#include "ops/support/walk.hpp"

#include <cstring>
#include <limits>

#include "base/checkpoint.hpp"

namespace plait {

Walk::Walk(const Shape& shape, std::initializer_list<Strides> operands) {
  const auto add_axis = [&](int64_t size) {
    shape_.push_back(size);
    for (Strides& strides : strides_) strides.push_back(0);
  };
  if (element_count(shape) <= 1) {
    add_axis(element_count(shape));
    return;
  }
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    bool merges = !shape_.empty();
    for (size_t i = 0; merges && i < operands.size(); ++i) {
      merges = strides_[i].back() == operands.begin()[i][axis] * shape[axis];
    }
    if (!merges) add_axis(1);
    shape_.back() *= shape[axis];
    for (size_t i = 0; i < operands.size(); ++i) strides_[i].back() = operands.begin()[i][axis];
  }
}

void Walk::for_each_run(FunctionRef<void(const Run&)> visit, int64_t limit) const {
  const size_t last = shape_.size() - 1;
  const Shape rows = shape_.slice(0, last);
  Shape index(last, 0);
  Run run;
  do {
    for (int64_t first = 0; first < shape_[last]; first += run.dense.count) {
      run.dense.count = std::min(limit, shape_[last] - first);
      for (size_t i = 0; i < max_operands; ++i) {
        int64_t offset = first * strides_[i][last];
        for (size_t axis = 0; axis < last; ++axis) offset += index[axis] * strides_[i][axis];
        run.operands[i] = {offset, strides_[i][last], run.dense.count};
      }
      visit(run);
      run.dense.offset += run.dense.count;
    }
  } while (advance(index, rows));
}

bool advance(Shape& index, const Shape& shape) {
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (++index[axis] < shape[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

AroundAxis::AroundAxis(const Shape& shape, int64_t axis) {
  const size_t middle = resolve_axis(axis, shape.size());
  const std::span<const int64_t> sizes(shape);
  outer = element_count(sizes.first(middle));
  length = sizes[middle];
  inner = element_count(sizes.subspan(middle + 1));
}

namespace {

/// Calls `body(first, count)` for pieces of a long stretch of elements, with a checkpoint before each.
template <class Body>
void in_pieces(int64_t count, const Body& body) {
  constexpr int64_t piece = 1 << 20;
  for (int64_t first = 0; first < count; first += piece) {
    checkpoint(std::min(piece, count - first));
    body(first, std::min(piece, count - first));
  }
}

}  // namespace

void copy_line(const TensorView& from, Line source, const TensorView& to, Line target) {
  with_bits_type(from.type, [=, in = from.as<const char>(), out = to.as<char>()](auto bits) {
    constexpr auto size = static_cast<int64_t>(sizeof bits);
    in_pieces(source.count, [=](int64_t first, int64_t count) {
      if (source.step == 1 && target.step == 1) {
        std::memcpy(out + target.at(first) * size, in + source.at(first) * size, count * size);
        return;
      }
      for (int64_t i = first; i < first + count; ++i)
        std::memcpy(out + target.at(i) * size, in + source.at(i) * size, size);
    });
  });
}

void copy_strided(const TensorView& from, int64_t offset, const Shape& shape, const Strides& strides,
                  const TensorView& to) {
  const auto copy_run = [&](const Walk::Run& run) {
    copy_line(from, run.operands[0].moved(offset), to, run.dense);
  };
  Walk(shape, {strides}).for_each_run(copy_run, std::numeric_limits<int64_t>::max());
}

void copy_transposed(const TensorView& from, const Shape& shape, const Axes& order, const TensorView& to) {
  const Strides dense = dense_strides(shape);
  Shape sizes;
  Strides strides;
  for (const int64_t axis : order) {
    sizes.push_back(shape[axis]);
    strides.push_back(dense[axis]);
  }
  copy_strided(from, 0, sizes, strides, to);
}

void fill_zero(const TensorView& tensor, int64_t offset, int64_t count) {
  const size_t size = size_of(tensor.type);
  in_pieces(count, [&](int64_t first, int64_t length) {
    std::memset(tensor.as<char>() + (offset + first) * size, 0, length * size);
  });
}

}  // namespace plait
