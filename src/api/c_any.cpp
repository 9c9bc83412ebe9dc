#include "api/c_any.hpp"

#include "api/c_status.hpp"
#include "api/c_value.hpp"

namespace plait::detail {
namespace {

// Bounds the recursion, and so refuses a list that contains itself.
void require_depth(size_t depth) {
  constexpr size_t most = 64;
  require<LimitError>(depth <= most, "lists are nested more than {} deep", most);
}

template <class T>
std::span<const T> span_of(const T* first, size_t count, const char* name) {
  return {count != 0 ? not_null(first, name) : first, count};
}

Any convert(const plait_any& value, size_t depth) {
  switch (value.kind) {
    case PLAIT_ANY_NONE:
      return {};
    case PLAIT_ANY_BOOL:
      return value.integer != 0;
    case PLAIT_ANY_INTEGER:
      return value.integer;
    case PLAIT_ANY_REAL:
      return value.real;
    case PLAIT_ANY_STRING: {
      const auto text = span_of(value.text, value.size, "text");
      return std::string(text.begin(), text.end());
    }
    case PLAIT_ANY_BYTES: {
      const auto bytes = std::as_bytes(span_of(value.text, value.size, "text"));
      return Any::Bytes(bytes.begin(), bytes.end());
    }
    case PLAIT_ANY_TENSOR:
      return not_null(value.tensor, "tensor")->tensor;
    case PLAIT_ANY_LIST: {
      require_depth(depth + 1);
      Any::List items;
      for (const plait_any& item : span_of(value.items, value.size, "items"))
        items.push_back(convert(item, depth + 1));
      return items;
    }
    case PLAIT_ANY_FUNCTION:
      return not_null(value.function, "function")->function;
    default:
      fail<InputError>("a value has the kind {}; expected one of PLAIT_ANY_*", value.kind);
  }
}

}  // namespace

Any from_c(const plait_any& value) { return convert(value, 0); }

Call from_c(const plait_call& call) {
  Call result;
  for (const plait_any& value : span_of(call.positional, call.positional_count, "positional"))
    result.add(from_c(value));
  for (const plait_keyword& keyword : span_of(call.keywords, call.keyword_count, "keywords"))
    result.add(Keyword{not_null(keyword.name, "name"), from_c(keyword.value)});
  return result;
}

plait_any Lender::lend(const Any& value, size_t depth) {
  // The kinds are numbered as Any's alternatives are.
  plait_any view{.kind = static_cast<int32_t>(value.variant().index())};
  const auto point_to = [&](const std::string& text) {
    view.text = text.c_str();
    view.size = text.size();
  };
  switch (view.kind) {
    case PLAIT_ANY_BOOL:
      view.integer = value.as<bool>() ? 1 : 0;
      break;
    case PLAIT_ANY_INTEGER:
      view.integer = value.as<int64_t>();
      break;
    case PLAIT_ANY_REAL:
      view.real = value.as<double>();
      break;
    case PLAIT_ANY_STRING:
      point_to(value.as<std::string>());
      break;
    case PLAIT_ANY_BYTES: {
      const auto* const first = reinterpret_cast<const char*>(value.as<Any::Bytes>().data());
      point_to(bytes_.emplace_front(first, first + value.as<Any::Bytes>().size()));
      break;
    }
    case PLAIT_ANY_TENSOR:
      view.tensor = new plait_value{value.as<Tensor>()};
      handles_.push_back(std::shared_ptr<plait_value>(view.tensor, plait_value_release));
      break;
    case PLAIT_ANY_LIST:
      require_depth(depth + 1);
      view.items = lend_all(value.as<Any::List>(), depth + 1);
      view.size = value.as<Any::List>().size();
      break;
    case PLAIT_ANY_FUNCTION:
      view.function = new plait_function{value.as<Function>()};
      handles_.push_back(std::shared_ptr<plait_function>(view.function, plait_function_release));
      break;
    default:
      break;
  }
  return view;
}

const plait_any* Lender::lend_all(const Any::List& values, size_t depth) {
  std::vector<plait_any>& views = lists_.emplace_front();
  for (const Any& value : values) views.push_back(lend(value, depth));
  return views.data();
}

plait_call Lender::lend(const Call& call) {
  for (const Keyword& keyword : call.keywords)
    keywords_.push_back({keyword.name.c_str(), lend(keyword.value)});
  return {lend_all(call.positional, 0), call.positional.size(), keywords_.data(), keywords_.size()};
}

}  // namespace plait::detail
