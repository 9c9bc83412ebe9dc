// Each family's part of the registry. The tables are constants, so nothing runs at start-up or on first use.
#pragma once

#include "ops/registry.hpp"

namespace plait {

/// A family's file defines one, and registry.cpp lists it.
struct OpTable {
  std::span<const OpEntry> entries;
  std::string_view domain = onnx_domain;
};

/// One function makes every operator, so that each parser does not expand shared_ptr's templates again.
OpPtr share(const Op* op);

template <class T>
OpPtr make_op(T op) {
  return share(new T(std::move(op)));
}

/// The parser of an operator that has no attributes.
template <class T, auto... arguments>
OpPtr plain(Attributes& /*attributes*/) {
  return make_op(T(arguments...));
}

/// The parser of an operator whose only attribute is `axis`, with the default that its struct gives.
template <class T>
OpPtr with_axis(Attributes& attributes) {
  T op;
  op.axis = attributes.take_or("axis", op.axis);
  return make_op(op);
}

}  // namespace plait
