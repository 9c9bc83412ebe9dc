// The exceptions that plait throws. A message names the file, node or input, what was found and what was
// expected.
#pragma once

#include <plait/export.h>

#include <stdexcept>

namespace plait {

class PLAIT_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The model's file is wrong.
class PLAIT_API ModelError : public Error {
 public:
  using Error::Error;
};

/// The model is valid, but uses something that plait does not implement.
class PLAIT_API UnsupportedError : public Error {
 public:
  using Error::Error;
};

/// An input or an argument is wrong.
class PLAIT_API InputError : public Error {
 public:
  using Error::Error;
};

/// A device is unknown or has failed.
class PLAIT_API DeviceError : public Error {
 public:
  using Error::Error;
};

/// A size passes one of plait's limits, or the caller's.
class PLAIT_API LimitError : public Error {
 public:
  using Error::Error;
};

/// A run passed its deadline.
class PLAIT_API Timeout : public Error {
 public:
  using Error::Error;
};

/// Work was cancelled before it finished.
class PLAIT_API Cancelled : public Error {
 public:
  using Error::Error;
};

}  // namespace plait
