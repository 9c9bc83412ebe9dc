#include "plan/specialise/signature.hpp"

#include <string_view>

namespace plait {
namespace {

/// Gives `visit` the signature's bytes piece by piece, until it returns false.
template <class Visit>
bool walk(std::span<const Tensor> inputs, const std::vector<bool>& by_value, const Visit& visit) {
  const auto piece = [&](const void* data, size_t bytes) {
    return bytes == 0 || visit(std::string_view(static_cast<const char*>(data), bytes));
  };
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto shape = inputs[i].shape();
    const auto rank = static_cast<char>(shape.size());
    if (!piece(&rank, 1) || !piece(shape.data(), shape.size_bytes())) return false;
    if (by_value[i] && !piece(inputs[i].data(), inputs[i].bytes())) return false;
  }
  return true;
}

}  // namespace

Signature::Signature(std::span<const Tensor> inputs, const std::vector<bool>& by_value) {
  walk(inputs, by_value, [&](std::string_view piece) {
    bytes_ += piece;
    return true;
  });
}

bool Signature::matches(std::span<const Tensor> inputs, const std::vector<bool>& by_value) const {
  std::string_view rest = bytes_;
  return walk(inputs, by_value, [&](std::string_view piece) {
    if (!rest.starts_with(piece)) return false;
    rest.remove_prefix(piece.size());
    return true;
  });
}

}  // namespace plait
