// A kernel that the driver has loaded.
#pragma once

#include "backends/gpu/cuda/api.hpp"
#include "backends/gpu/port.hpp"

namespace plait::gpu::cuda {

class Module final : public Code {
 public:
  Module(ContextHandle context, const char* kernel, std::string binary) : binary_(std::move(binary)) {
    constexpr int most_threads = 0;  // CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK
    const Current current(context);
    module_ = PLAIT_CU_MAKE(context, cuModuleLoadData, binary_.data());
    PLAIT_CU(cuModuleGetFunction, &function_, module_.get(), kernel);
    PLAIT_CU(cuFuncGetAttribute, &group_limit_, most_threads, function_);
  }

  size_t group_limit() const override { return group_limit_; }
  std::string binary() const override { return binary_; }
  FunctionHandle function() const { return function_; }

 private:
  std::string binary_;
  Owned<ModuleHandle> module_;
  FunctionHandle function_ = nullptr;
  int group_limit_ = 0;
};

}  // namespace plait::gpu::cuda
