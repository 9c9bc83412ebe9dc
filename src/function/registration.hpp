// What the registry holds under one name.
#pragma once

#include <plait/function.hpp>

namespace plait {

struct Registration {
  std::string name;  ///< "domain::op" for an operator
  Function function;
  ShapeRule rule;  ///< only an operator may have one
};

}  // namespace plait
