// Between plait_any, which owns nothing, and Any.
#pragma once

#include <plait/function.h>

#include <atomic>
#include <forward_list>
#include <plait/function.hpp>

struct plait_function {
  plait::Function function;
  std::atomic<size_t> references = 1;
};

namespace plait::detail {

/// These throw InputError for a malformed value, and LimitError for lists that nest too deeply.
Any from_c(const plait_any& value);
Call from_c(const plait_call& call);

/// Holds the arrays and handles that plait_any views point to. Text is not copied, so what is lent must
/// outlive its view too.
class Lender {
 public:
  plait_any lend(const Any& value, size_t depth = 0);
  plait_call lend(const Call& call);

 private:
  const plait_any* lend_all(const Any::List& values, size_t depth);

  std::forward_list<std::vector<plait_any>> lists_;
  std::vector<plait_keyword> keywords_;
  std::forward_list<std::string> bytes_;  // copies, for the zero byte at their end
  std::vector<std::shared_ptr<void>> handles_;
};

}  // namespace plait::detail
