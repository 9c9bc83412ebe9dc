// The values of the types of 8 bits or fewer that C++ lacks. An element lies in the low bits of a byte of its
// own.
#pragma once

#include "tensor/data_type.hpp"

namespace plait {

/// How a number becomes a narrow float.
struct NarrowRounding {
  enum class Mode { up, down, nearest };

  bool saturates = true;  ///< if not, too large a number becomes infinity or NaN, where the type has one
  Mode mode = Mode::up;   ///< of float8_e8m0fnu alone; the others round to nearest even
};

double narrow_value(DataType type, uint8_t bits);

/// An integer type rounds towards zero, and takes what it cannot hold for 0, as in ONNX's tests.
uint8_t narrow_bits(DataType type, double value, NarrowRounding rounding = {.saturates = false});

inline double rounded_to_narrow(DataType type, double value, NarrowRounding rounding) {
  return narrow_value(type, narrow_bits(type, value, rounding));
}

}  // namespace plait
