// The files of kernels/, which the build embeds.
#pragma once

#include <span>
#include <string_view>

namespace plait::gpu {

struct SourceFile {
  std::string_view name, text;
};

extern const std::span<const SourceFile> source_files;

}  // namespace plait::gpu
