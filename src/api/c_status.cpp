#include "api/c_status.hpp"

#include <exception>
#include <new>
#include <utility>

namespace plait::detail {
namespace {

// The exception itself is kept for its text, since a copy could fail when memory has run out.
thread_local std::exception_ptr last_failure;
thread_local const char* last_message = "";
thread_local plait_status last_status = PLAIT_OK;
thread_local uint64_t failure_count = 0;

plait_status note(const std::exception& error, plait_status status) {
  // Dropping the last one can run Python code, which may fail a call too.
  std::exchange(last_failure, nullptr);
  last_failure = std::current_exception();
  last_status = status;
  ++failure_count;
  last_message = error.what();
  return status;
}

}  // namespace

std::exception_ptr to_exception(plait_status status, const std::string& message) {
  switch (status) {
    case PLAIT_OK:
      return nullptr;
    case PLAIT_MODEL_ERROR:
      return std::make_exception_ptr(ModelError(message));
    case PLAIT_UNSUPPORTED_ERROR:
      return std::make_exception_ptr(UnsupportedError(message));
    case PLAIT_INPUT_ERROR:
      return std::make_exception_ptr(InputError(message));
    case PLAIT_DEVICE_ERROR:
      return std::make_exception_ptr(DeviceError(message));
    case PLAIT_LIMIT_ERROR:
      return std::make_exception_ptr(LimitError(message));
    case PLAIT_TIMEOUT:
      return std::make_exception_ptr(Timeout(message));
    case PLAIT_CANCELLED:
      return std::make_exception_ptr(Cancelled(message));
    default:
      return std::make_exception_ptr(Error(message));
  }
}

void throw_if_failed(std::string_view what, FunctionRef<plait_status()> callback) {
  const uint64_t before = failure_count;
  const plait_status status = callback();
  if (status == PLAIT_OK) return;
  if (failure_count == before || !last_failure)
    std::rethrow_exception(to_exception(status, fmt::format("{} failed with status {}", what, int{status})));
  const std::exception_ptr failure =
      status == last_status ? last_failure : to_exception(status, last_message);
  // A Python exception holds its frames, which should not live until this thread's next failure.
  last_message = "";
  last_status = PLAIT_OK;
  std::exchange(last_failure, nullptr);
  std::rethrow_exception(failure);
}

plait_status guarded(FunctionRef<void()> body) {
  try {
    body();
    return PLAIT_OK;
  } catch (const ModelError& error) {
    return note(error, PLAIT_MODEL_ERROR);
  } catch (const UnsupportedError& error) {
    return note(error, PLAIT_UNSUPPORTED_ERROR);
  } catch (const InputError& error) {
    return note(error, PLAIT_INPUT_ERROR);
  } catch (const DeviceError& error) {
    return note(error, PLAIT_DEVICE_ERROR);
  } catch (const LimitError& error) {
    return note(error, PLAIT_LIMIT_ERROR);
  } catch (const Timeout& error) {
    return note(error, PLAIT_TIMEOUT);
  } catch (const Cancelled& error) {
    return note(error, PLAIT_CANCELLED);
  } catch (const std::bad_alloc& error) {
    note(error, PLAIT_LIMIT_ERROR);
    last_message = "out of memory";
    return PLAIT_LIMIT_ERROR;
  } catch (const std::exception& error) {
    return note(error, PLAIT_ERROR);
  }
}

}  // namespace plait::detail

const char* plait_last_error() { return plait::detail::last_message; }
