// What shows only at the start or the end of a process. Each test runs the program again.
#include <gtest/gtest.h>

#include <plait/engine.hpp>

#include "unit/engine/support.hpp"

namespace plait::engine {
namespace {

TEST(FreshProcess, AFailureNobodyWaitedForIsPrintedAtExit) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto forget = [] {
    push([] { throw std::domain_error("forgotten"); });
    stop();
    std::exit(0);
  };
  EXPECT_EXIT(forget(), testing::ExitedWithCode(0), "nothing waited for it: forgotten");
}

TEST(FreshProcess, SixteenThreadsMakeTheFirstCallsAtOnce) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto race = [] {
    std::atomic<int> total = 0;
    on_threads(16, [&](int number) {
      if (number % 2 == 0) push([&] { total += 200; });
      Team(0).for_each(100, [&](int64_t, unsigned) { ++total; });
    });
    stop();
    std::exit(total == 3200 ? 0 : 1);
  };
  EXPECT_EXIT(race(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace plait::engine
