// Tensors in a GPU's memory, and DLPack. A `stream` is a cudaStream_t, and null is the default one. plait
// starts after what is queued there, and has finished when its call returns.
#pragma once

#include <optional>
#include <plait/tensor.hpp>

struct DLManagedTensor;

namespace plait {

/// As Tensor::borrow, for memory of a device such as "cuda" or "cuda:1". It is aligned for the type.
PLAIT_API Tensor borrow_on(std::string_view device, DataType type, std::span<const int64_t> shape,
                           const void* address, std::shared_ptr<const void> owner = {});

/// A new tensor on a GPU or on "cpu".
PLAIT_API Tensor copy_to(const Tensor& tensor, std::string_view device, void* stream = nullptr);

/// Both have one type of number and one size, and each may lie anywhere.
PLAIT_API void copy_into(const Tensor& target, const Tensor& source, void* stream = nullptr);

/// Waits for all of the process's work on a device, for a caller that does not know which streams it has
/// used.
PLAIT_API void synchronize(std::string_view device);

/// Takes ownership of a tensor on the CPU or on CUDA, unless it throws. One that is not dense and row-major
/// is copied, which on CUDA needs the stream that writes it.
PLAIT_API Tensor from_dlpack(DLManagedTensor* tensor, std::optional<void*> stream = {});

/// No copy: the result keeps the elements alive until its deleter is called. If only the stream of the run
/// that made them will use them, naming it lets later runs reuse their memory.
PLAIT_API DLManagedTensor* to_dlpack(const Tensor& tensor, std::optional<void*> stream = {});

}  // namespace plait
