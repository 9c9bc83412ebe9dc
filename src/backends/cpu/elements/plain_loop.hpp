// Loops in plain C++, in a form that compilers turn into vectors.
#pragma once

#include <cstring>
#include <utility>

#include "backends/common/element_step.hpp"

namespace plait::cpu {

/// At -O2 only a loop of a fixed length is vectorised.
inline constexpr int64_t vector_run = 32;

#if defined(__x86_64__)
// x86's baseline vectors can neither compare 64 bits nor take a maximum of 32, so there the loops use AVX2.
#define PLAIT_VECTOR_LOOP [[gnu::flatten, gnu::target("avx2")]]
inline bool runs_vector_loops() { return __builtin_cpu_supports("avx2"); }
#else
#define PLAIT_VECTOR_LOOP [[gnu::flatten]]
inline bool runs_vector_loops() { return true; }
#endif

/// Returns how many elements it has done.
template <class Out, class Function, class... In>
PLAIT_VECTOR_LOOP int64_t map_whole_runs(int64_t count, Out* out, Function function, const In*... in) {
  int64_t done = 0;
  for (; done + vector_run <= count; done += vector_run) {
    // An element of `out` overlaps at most the same element of an input.
#if defined(__clang__)
#pragma clang loop vectorize(assume_safety)
#else
#pragma GCC ivdep
#pragma GCC unroll 4
#endif
    for (int64_t i = 0; i < vector_run; ++i) out[done + i] = static_cast<Out>(function(in[done + i]...));
  }
  return done;
}

/// out[i] = function(in[i]...). `out` may be one of `in`.
template <class Out, class Function, class... In>
void map_in_runs(int64_t count, Out* out, Function function, const In*... in) {
  int64_t done = count >= vector_run && runs_vector_loops() ? map_whole_runs(count, out, function, in...) : 0;
  for (; done < count; ++done) out[done] = static_cast<Out>(function(in[done]...));
}

/// partial[i] = function(partial[i], each run's element i), for `runs` runs.
template <class T, class Function>
PLAIT_VECTOR_LOOP void fold_whole_runs(int64_t runs, T* partial, Function function, const T* in) {
  T held[vector_run];
  std::memcpy(held, partial, sizeof held);
  for (; runs > 0; --runs, in += vector_run) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < vector_run; ++i) held[i] = function(held[i], in[i]);
  }
  std::memcpy(partial, held, sizeof held);
}

/// Joins the terms of at least one element, in an order that only their number decides.
template <class T, class Term, class Join>
T fold_in_runs(int64_t count, const T* in, Term term, Join join) {
  const auto take = [=](T result, T x) { return join(result, term(x)); };
  T result = term(in[0]);
  int64_t done = 1;
  if (count >= vector_run) {
    T partial[vector_run];
    map_in_runs(vector_run, partial, term, in);
    done = runs_vector_loops() ? count - count % vector_run : vector_run;
    if (done > vector_run) fold_whole_runs(count / vector_run - 1, partial, take, in + vector_run);
    for (int64_t i = 0; i < 4; ++i) {
#pragma GCC unroll 8
      for (int64_t other = 4; other < vector_run; other += 4)
        partial[i] = join(partial[i], partial[i + other]);
    }
    result = join(join(partial[0], partial[2]), join(partial[1], partial[3]));
  }
  for (; done < count; ++done) result = take(result, in[done]);
  return result;
}

template <class Out, class... In, class Function>
ElementLoop plain_loop(Function function) {
  return [function](int64_t count, const void* const* in, void* out) {
    [&]<size_t... index>(std::index_sequence<index...>) {
      map_in_runs(count, static_cast<Out*>(out), function, static_cast<const In*>(in[index])...);
    }
    (std::index_sequence_for<In...>());
  };
}

template <class T>
constexpr DataType type_of() {
  constexpr size_t width = sizeof(T) == 8 ? 3 : sizeof(T) / 2;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? DataType::float32 : DataType::float64;
  constexpr DataType with_sign[] = {DataType::int8, DataType::int16, DataType::int32, DataType::int64};
  constexpr DataType without[] = {DataType::uint8, DataType::uint16, DataType::uint32, DataType::uint64};
  return std::is_signed_v<T> ? with_sign[width] : without[width];
}

/// `function` of a zero of whichever of `Types` is `type`; or an empty result if none is.
template <class First, class... Types, class Function>
auto among(DataType type, const Function& function) -> decltype(function(First())) {
  if (type == type_of<First>()) return function(First());
  if constexpr (sizeof...(Types) > 0) return among<Types...>(type, function);
  return {};
}

/// The types in which models compute.
template <class Function>
auto among_usual_types(DataType type, const Function& function) {
  return among<float, double, int32_t, int64_t>(type, function);
}

template <class Function>
auto among_numbers(DataType type, const Function& function) {
  return among<float, double, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t>(
      type, function);
}

/// The same arithmetic without a sign, so that integers wrap.
template <class T>
auto wrapping(T value) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<std::make_unsigned_t<decltype(+value)>>(value);
  } else {
    return value;
  }
}

/// These give NaN if either is.
template <class T>
T greater_of(T a, T b) {
  return (a > b) | (a != a) ? a : b;  // NOLINT(misc-redundant-expression)
}
template <class T>
T lesser_of(T a, T b) {
  return (a < b) | (a != a) ? a : b;  // NOLINT(misc-redundant-expression)
}

}  // namespace plait::cpu
