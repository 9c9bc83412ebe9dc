// Arithmetic on the wide types that is defined for every value: integers wrap, and NaN spreads.
#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

namespace plait {

/// The type in which T's arithmetic cannot overflow into undefined behaviour.
template <class T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;

template <class T>
T plus(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) + static_cast<Wrapping<T>>(b));
}

template <class T>
T minus(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) - static_cast<Wrapping<T>>(b));
}

template <class T>
T times(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) * static_cast<Wrapping<T>>(b));
}

template <class T>
T negated(T a) {
  return static_cast<T>(-static_cast<Wrapping<T>>(a));
}

template <class T>
bool is_nan(T a) {
  if constexpr (std::is_floating_point_v<T>) return std::isnan(a);
  return false;
}

template <class T>
bool is_negative(T a) {
  if constexpr (std::is_signed_v<T>) return a < 0;
  return false;
}

template <class T>
T magnitude(T a) {
  if constexpr (std::is_floating_point_v<T>) return std::fabs(a);
  return is_negative(a) ? negated(a) : a;
}

template <class T>
T larger(T a, T b) {
  return a > b || is_nan(a) ? a : b;
}

template <class T>
T smaller(T a, T b) {
  return a < b || is_nan(a) ? a : b;
}

}  // namespace plait
