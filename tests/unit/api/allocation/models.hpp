// Small models that between them take most of the paths of a load and a run. Failing each allocation in turn
// takes quadratic time, so there are several and not one.
#pragma once

#include <plait/plait.hpp>
#include <string>
#include <vector>

namespace plait::test {

struct Problem {
  std::string name;
  std::string bytes;  ///< of the model's file
  std::vector<Input> inputs;
};

/// Convolutions, pooling and a dense layer. Its arena is mapped, its output recycled, and its steps shared
/// between threads.
Problem convolutional();
/// Spelled-out attention, with shape arithmetic.
Problem attention();
/// An If inside a Loop, and a shape that depends on data.
Problem control_flow();
/// It is fed an initializer, so its first run compiles it again.
Problem overridden();

}  // namespace plait::test
