#include "onnx/format/file_kind.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace plait::onnx {
namespace {

struct Signature {
  size_t offset;
  std::string_view magic, description;
};

constexpr Signature signatures[] = {
    {0, "PK\x03\x04", "a zip archive, such as a PyTorch checkpoint"},
    {0, "\x80\x02", "a Python pickle, such as an old PyTorch checkpoint"},
    {0, "\x80\x04", "a Python pickle"},
    {0, "\x1f\x8b", "a gzip archive"},
    {0, "\x89HDF", "an HDF5 file, such as a Keras model"},
    {0, "\x93NUMPY", "a NumPy array"},
    {0, "GGUF", "a GGUF file"},
    {0, "\x89PNG", "a PNG image"},
    {0, "\xff\xd8\xff", "a JPEG image"},
    {0, {"\0\0\0\0\0\0\0\0", 8}, "a file that starts with zeros, as an unfinished download may"},
    {4, "TFL3", "a TensorFlow Lite model"},
    {4, "ORTM", "a model in onnxruntime's own format"},
};

/// It starts with the length of its JSON header, in 64 bits of which the upper 32 are zero.
bool is_safetensors(std::string_view bytes) {
  return bytes.size() > 8 && bytes.substr(4, 4) == std::string_view("\0\0\0\0", 4) && bytes[8] == '{';
}

std::string_view skip_blanks(std::string_view text) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  return text.substr(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
}

/// Every model has control characters, as the tags of its fields.
bool is_text(std::string_view bytes) {
  return std::ranges::all_of(bytes.substr(0, 1024), [](char c) {
    return (c >= ' ' && c <= '~') || c == '\t' || c == '\r' || c == '\n';
  });
}

std::string describe_kind(std::string_view bytes) {
  if (is_safetensors(bytes)) return "a safetensors file, which holds weights but no graph";
  // A model's first byte is the tag of its IR version; the strings that follow could spell anything.
  if (bytes.front() == '\x08') return {};
  for (const Signature& signature : signatures) {
    if (bytes.size() > signature.offset && bytes.substr(signature.offset).starts_with(signature.magic)) {
      return std::string(signature.description);
    }
  }
  const std::string_view text = skip_blanks(bytes);
  if (text.starts_with('<')) return "an HTML or XML page, as a failed download leaves";
  if (text.starts_with('{')) return "JSON text";
  if (is_text(bytes))
    return fmt::format("text, which starts '{}'",
                       text.substr(0, std::min<size_t>(text.find_first_of("\r\n"), 60)));
  return {};
}

}  // namespace

bool is_lfs_pointer(std::string_view bytes) {
  return bytes.starts_with("version ") && bytes.substr(0, 64).find("git-lfs") != std::string_view::npos;
}

void refuse_other_formats(std::string_view bytes) {
  require(!bytes.empty(), "it is empty");
  require(!is_lfs_pointer(bytes), "it is a Git LFS pointer, not the model; fetch that with `git lfs pull`");
  const std::string kind = describe_kind(bytes);
  require(kind.empty(), "it is not an ONNX model but {}", kind);
}

}  // namespace plait::onnx
