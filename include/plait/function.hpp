// Named functions, which C, C++ and Python register and call alike, and the custom operators that build on
// them. A function may be called from several threads at once.
#pragma once

#include <plait/export.h>

#include <concepts>
#include <functional>
#include <memory>
#include <plait/model.hpp>
#include <plait/tensor.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace plait {

class Any;
struct Call;

/// A reference-counted handle to a function in any language. What that throws reaches its caller.
class PLAIT_API Function {
 public:
  using Body = std::function<Any(const Call&)>;

  /// Throws InputError if `body` is empty. A plain Body parameter would be weighed for each copy of a
  /// Function, which clang refuses while Any is incomplete.
  template <class Callable>
  requires(!std::same_as<Callable, Function>) && std::convertible_to<Callable, Body> explicit Function(
                                                     Callable body)
      : body_(share(std::move(body))) {}

  Any call(const Call& arguments) const;
  /// Each argument is a Keyword, or converts to Any: `f(1, Keyword{"b", 2})`.
  template <class... Items>
  Any operator()(Items&&... items) const;

  const Body& body() const { return *body_; }

 private:
  static std::shared_ptr<const Body> share(Body body);

  std::shared_ptr<const Body> body_;
};

/// An argument or a result: none, bool, int64_t, double, std::string, Bytes, Tensor, List or Function.
class PLAIT_API Any {
 public:
  using Bytes = std::vector<std::byte>;
  using List = std::vector<Any>;
  using Variant =
      std::variant<std::monostate, bool, int64_t, double, std::string, Bytes, Tensor, List, Function>;

  Any() = default;
  template <std::same_as<bool> T>
  Any(T value) : value_(value) {}
  /// Throws InputError if it does not fit int64_t.
  template <std::integral T>
  requires(!std::same_as<T, bool>) Any(T value) : value_(static_cast<int64_t>(value)) {
    if constexpr (std::unsigned_integral<T> && sizeof(T) == sizeof(int64_t)) require_signed(value);
  }
  template <std::floating_point T>
  Any(T value) : value_(static_cast<double>(value)) {}
  Any(const char* text) : value_(std::string(text)) {}
  Any(std::string text) : value_(std::move(text)) {}
  Any(Bytes bytes) : value_(std::move(bytes)) {}
  /// A handle to nothing becomes none.
  Any(Tensor tensor) {
    if (tensor) value_.emplace<Tensor>(std::move(tensor));
  }
  Any(List items) : value_(std::move(items)) {}
  Any(Function function) : value_(std::move(function)) {}

  bool is_none() const { return is<std::monostate>(); }
  template <class T>
  bool is() const {
    return std::holds_alternative<T>(value_);
  }
  /// Throws InputError if it holds something else.
  template <class T>
  const T& as() const {
    if (!is<T>()) refuse(index_of<T>(static_cast<const Variant*>(nullptr)));
    return std::get<T>(value_);
  }
  /// An integer or a real number. Throws InputError if it is neither.
  double number() const { return is<int64_t>() ? static_cast<double>(as<int64_t>()) : as<double>(); }

  const Variant& variant() const { return value_; }
  /// Such as "an integer", for messages.
  std::string_view kind() const;

 private:
  template <class T, class... Kinds>
  static constexpr size_t index_of(const std::variant<Kinds...>* /*variant*/) {
    size_t index = 0;
    static_cast<void>(((std::same_as<T, Kinds> || (++index, false)) || ...));
    return index;
  }
  [[noreturn]] void refuse(size_t wanted) const;
  static void require_signed(uint64_t value);

  Variant value_;
};

struct Keyword {
  std::string name;
  Any value;
};

/// The arguments of one call.
struct PLAIT_API Call {
  Any::List positional;
  std::vector<Keyword> keywords;

  /// These throw InputError if there is no such argument.
  const Any& operator[](size_t index) const;
  const Any& operator[](std::string_view keyword) const;
  /// Null if the keyword was not given.
  const Any* find(std::string_view keyword) const;

  void add(Any value);
  /// Throws InputError if the keyword has been given already.
  void add(Keyword keyword);
};

template <class... Items>
Any Function::operator()(Items&&... items) const {
  Call arguments;
  (arguments.add(std::forward<Items>(items)), ...);
  return call(arguments);
}

/// Throws InputError if the name is taken, unless `override` is set. Handles to the old function stay valid.
PLAIT_API void register_function(std::string_view name, Function function, bool override = false);
/// These throw InputError if there is no such function.
PLAIT_API Function function(std::string_view name);
PLAIT_API void unregister(std::string_view name);
/// The registered names, sorted.
PLAIT_API std::vector<std::string> functions();

/// Gives the types and shapes of a node's outputs from those of its inputs and from its attributes, which are
/// the keywords of `attributes`. It is called at load, when sizes or ranks may be unknown, and then for each
/// new set of shapes, when none is. An omitted input has the type `undefined`.
using ShapeRule =
    std::function<std::vector<TensorInfo>(const std::vector<TensorInfo>& inputs, const Call& attributes)>;

/// Registers an operator, under the name "domain::op", for the models that are loaded from now on. `compute`
/// gets a node's inputs as positional tensors and its attributes as keywords, and returns a tensor or a list
/// of them. Without a rule, each output is like the first input.
PLAIT_API void register_op(std::string_view domain, std::string_view op, Function compute,
                           ShapeRule infer = {}, bool override = false);

}  // namespace plait
