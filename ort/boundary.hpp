// Makes a C function of a C++ one. A reference or a Text is a pointer in C, and is refused if null; an
// exception becomes a status.
#pragma once

#include <utility>

#include "status.hpp"

namespace plait::ort {

template <class T>
struct Parameter {
  using InC = T;
  static constexpr bool is_required = false;
  static T from(T given) { return given; }
};

template <class T>
struct Parameter<T&> {
  using InC = T*;
  static constexpr bool is_required = true;
  static T& from(T* given) { return *given; }
};

template <>
struct Parameter<Text> {
  using InC = const char*;
  static constexpr bool is_required = true;
  static Text from(const char* given) { return given; }
};

template <class Signature>
struct Boundary;

template <class... Parameters>
struct Boundary<void(Parameters...)> {
  using InC = Status*(typename Parameter<Parameters>::InC...);

  /// Slots with the same parameters share this.
  static Status* call(const char* name, void (*function)(Parameters...),
                      typename Parameter<Parameters>::InC... arguments) {
    try {
      size_t position = 0;
      (require_given<Parameters>(name, ++position, arguments), ...);
      function(Parameter<Parameters>::from(arguments)...);
      return nullptr;
    } catch (const std::exception& error) {
      return status_of(error);
    }
  }

  /// `Name` is a type whose call gives the slot's name.
  template <void (*function)(Parameters...), class Name>
  static Status* checked(typename Parameter<Parameters>::InC... arguments) {
    return call(Name()(), function, arguments...);
  }

  static Status* ignored(Parameters... /*arguments*/) { return nullptr; }

 private:
  template <class T>
  static void require_given(const char* name, size_t position, typename Parameter<T>::InC argument) {
    if constexpr (Parameter<T>::is_required)
      expect(argument != nullptr, "{}: argument {} is null", name, position);
  }
};

}  // namespace plait::ort
