// A list with one item per axis of a tensor. It lives inline, so shape arithmetic never allocates.
#pragma once

#include <algorithm>
#include <cstddef>
#include <initializer_list>
#include <span>

#include "base/error.hpp"

namespace plait {

/// Real models stay below rank 9; pixel shuffles and window attention reach 6 to 8.
inline constexpr size_t max_rank = 12;

template <class T>
class PerAxis {
 public:
  using value_type = T;

  PerAxis() = default;
  explicit PerAxis(size_t count, T value = T()) { resize(count, value); }
  PerAxis(std::initializer_list<T> items) : PerAxis(items.begin(), items.end()) {}
  PerAxis(std::span<const T> items) : PerAxis(items.data(), items.data() + items.size()) {}
  PerAxis(const T* first, const T* last) : size_(checked_rank(last - first)) {
    std::copy(first, last, items_);
  }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() { return items_; }
  const T* data() const { return items_; }
  T* begin() { return items_; }
  T* end() { return items_ + size_; }
  const T* begin() const { return items_; }
  const T* end() const { return items_ + size_; }
  T& operator[](size_t axis) { return items_[axis]; }
  const T& operator[](size_t axis) const { return items_[axis]; }
  T& back() { return items_[size_ - 1]; }
  const T& back() const { return items_[size_ - 1]; }

  /// The axes from `first` up to `last`.
  PerAxis slice(size_t first, size_t last) const { return {items_ + first, items_ + last}; }

  void push_back(T item) { insert(size_, item); }
  void pop_back() { --size_; }
  void insert(size_t axis, T item) {
    size_ = checked_rank(size_ + 1);
    std::copy_backward(begin() + axis, end() - 1, end());
    items_[axis] = item;
  }
  void erase(size_t axis) {
    std::copy(begin() + axis + 1, end(), begin() + axis);
    --size_;
  }
  void resize(size_t count, T value = T()) {
    checked_rank(count);
    for (size_t axis = size_; axis < count; ++axis) items_[axis] = value;
    size_ = count;
  }

  friend bool operator==(const PerAxis& a, const PerAxis& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }

 private:
  static size_t checked_rank(size_t rank) {
    require<LimitError>(rank <= max_rank, "a tensor has {} axes; the limit is {}", rank, max_rank);
    return rank;
  }

  size_t size_ = 0;
  T items_[max_rank]{};
};

}  // namespace plait
