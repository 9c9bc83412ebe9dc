// What a session tells about its model.
#pragma once

#include <plait/model.hpp>

namespace plait::ort {

/// A copy, since it may outlive its session.
struct Metadata {
  ModelInfo info;
  std::map<std::string, std::string> custom;
};

}  // namespace plait::ort
