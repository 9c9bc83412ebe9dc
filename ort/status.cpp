#include "status.hpp"

#include <algorithm>
#include <string>

namespace plait::ort {

struct Status {
  ErrorCode code;
  std::string message;
};

namespace {

/// Stands in when there is no memory for another, since null means success.
Status exhausted{ErrorCode::fail, "out of memory"};  // NOLINT(bugprone-throwing-static-initialization)

/// plait has one class for all wrong files.
ErrorCode code_for_model(std::string_view message) {
  if (message.ends_with(": no such file")) return ErrorCode::no_such_file;
  constexpr std::string_view unreadable[] = {
      ": it is empty",     ": it is truncated",         ": it is damaged",
      ": it has no graph", ": it is not an ONNX model", ": it is a Git LFS pointer"};
  const auto says = [&](std::string_view phrase) { return message.find(phrase) != std::string_view::npos; };
  return std::ranges::any_of(unreadable, says) ? ErrorCode::invalid_protobuf : ErrorCode::invalid_graph;
}

ErrorCode code_for(const std::exception& error) {
  if (const auto* failure = dynamic_cast<const Failure*>(&error)) return failure->code;
  if (dynamic_cast<const InputError*>(&error)) return ErrorCode::invalid_argument;
  if (dynamic_cast<const ModelError*>(&error)) return code_for_model(error.what());
  if (dynamic_cast<const UnsupportedError*>(&error)) return ErrorCode::not_implemented;
  if (dynamic_cast<const DeviceError*>(&error)) return ErrorCode::provider_failure;
  return dynamic_cast<const Error*>(&error) ? ErrorCode::fail : ErrorCode::runtime_exception;
}

}  // namespace

Status* status_of(const std::exception& error) {
  return dynamic_cast<const std::bad_alloc*>(&error) ? &exhausted
                                                     : CreateStatus(code_for(error), error.what());
}

Status* CreateStatus(ErrorCode code, const char* message) {
  try {
    return new Status{code, message != nullptr ? message : ""};
  } catch (const std::bad_alloc&) {
    return &exhausted;
  }
}

ErrorCode GetErrorCode(const Status* status) { return status != nullptr ? status->code : ErrorCode::ok; }
const char* GetErrorMessage(const Status* status) { return status != nullptr ? status->message.c_str() : ""; }

void ReleaseStatus(Status* status) {
  if (status != &exhausted) delete status;
}

}  // namespace plait::ort
