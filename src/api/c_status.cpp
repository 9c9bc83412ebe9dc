#include "api/c_status.hpp"

#include <exception>
#include <new>

namespace plait::detail {
namespace {

// The exception itself is kept for its text, since a copy could fail when memory has run out.
thread_local std::exception_ptr last_failure;
thread_local const char* last_message = "";

plait_status note(const std::exception& error, plait_status status) {
  last_failure = std::current_exception();
  last_message = error.what();
  return status;
}

}  // namespace

void clear_last_error() { last_message = ""; }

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
    return note(error, PLAIT_LIMIT_ERROR);
  } catch (const std::exception& error) {
    return note(error, PLAIT_ERROR);
  }
}

}  // namespace plait::detail

const char* plait_last_error() { return plait::detail::last_message; }
