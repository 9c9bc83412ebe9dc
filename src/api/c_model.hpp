// What the C interface's plait_model and plait_state are handles to.
#pragma once

#include <plait/plait.h>

#include <deque>
#include <plait/model.hpp>

namespace plait::detail {

// A TensorInfo in C's terms. It points into that, and into itself.
struct OwnedInfo {
  explicit OwnedInfo(const plait::TensorInfo& source) {
    if (source.shape) {
      for (const plait::Dimension& size : *source.shape) add(size);
    }
    info = {source.name.c_str(),
            static_cast<int32_t>(source.dtype),
            source.shape ? static_cast<int32_t>(shape.size()) : -1,
            shape.data(),
            names.data(),
            source.sequence,
            source.optional,
            static_cast<int32_t>(source.key_type)};
  }
  void add(const plait::Dimension& size) {
    const auto* number = std::get_if<int64_t>(&size);
    const auto* name = std::get_if<std::string>(&size);
    shape.push_back(number != nullptr ? *number : -1);
    names.push_back(name != nullptr ? name->c_str() : nullptr);
  }

  std::vector<int64_t> shape;
  std::vector<const char*> names;
  plait_tensor_info info{};
};

/// Only what stops a run.
RunOptions stop_options(const plait_run_options* given);

}  // namespace plait::detail

struct plait_model {
  explicit plait_model(plait::Model loaded) : model(std::move(loaded)) {
    for (const plait::TensorInfo& info : model.inputs()) inputs.emplace_back(info);
    for (const plait::TensorInfo& info : model.outputs()) outputs.emplace_back(info);
  }

  plait::Model model;
  std::deque<plait::detail::OwnedInfo> inputs, outputs;
};

struct plait_state {
  plait::State state;
};
