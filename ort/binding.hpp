// Inputs and outputs that stay bound to a session from run to run.
#pragma once

#include "session.hpp"

namespace plait::ort {

struct Binding {
  struct Output {
    std::string name;
    Value target;  ///< holds nothing if each run makes a new value
    mutable Value result;
  };

  Session session;
  std::map<std::string, Value> inputs;
  std::vector<Output> outputs;  ///< in the order in which they were first bound
};

}  // namespace plait::ort
