// Random task graphs must give what a plain loop over the same tasks gives.
#include <gtest/gtest.h>

#include <array>
#include <mutex>
#include <plait/engine.hpp>
#include <random>

#include "unit/engine/support.hpp"

namespace plait::engine {
namespace {

constexpr int variable_count = 24;

struct Injected {
  int task;
};

struct Recipe {
  int id = 0;
  std::vector<int> reads, writes;
  bool fails = false;
};

// Plain integers, so that ThreadSanitizer sees any access that the engine left unordered.
struct World {
  std::array<uint64_t, variable_count> values{};
  std::vector<uint64_t> seen;  // by task; 0 if it was skipped

  void apply(const Recipe& recipe) {
    uint64_t hash = recipe.id;
    for (const int read : recipe.reads) hash = hash * 1'000'003 + values[read];
    seen[recipe.id] = hash | 1;
    if (recipe.fails) throw Injected{recipe.id};
    for (const int write : recipe.writes) values[write] = values[write] * 31 + hash;
  }
};

// Returns the task whose failure marks each variable, or -1, and adds each failure to `failures`.
std::vector<int> run_in_order(const std::vector<Recipe>& recipes, World& world,
                              std::multiset<int>& failures) {
  std::vector<int> marks(variable_count, -1);
  for (const Recipe& recipe : recipes) {
    int mark = -1;
    for (const auto* used : {&recipe.reads, &recipe.writes}) {
      for (const int variable : *used) mark = mark < 0 ? marks[variable] : mark;
    }
    try {
      if (mark < 0) world.apply(recipe);
    } catch (const Injected&) {
      failures.insert(mark = recipe.id);
    }
    for (const int write : recipe.writes) marks[write] = marks[write] < 0 ? mark : marks[write];
  }
  return marks;
}

Recipe random_recipe(int id, std::mt19937& random) {
  Recipe recipe{.id = id, .fails = random() % 150 == 0};
  for (unsigned n = random() % 4; n > 0; --n) recipe.reads.push_back(random() % variable_count);
  for (unsigned n = random() % 3; n > 0; --n) recipe.writes.push_back(random() % variable_count);
  return recipe;
}

void push_recipe(const Recipe& recipe, World& world, const std::vector<Var>& vars, std::mt19937& random) {
  constexpr std::array lanes{"host", "host", "cpu-launch", "gpu0-launch", "gpu0-copy"};
  TaskOptions options{.priority = static_cast<int>(random() % 5), .lane = lanes[random() % lanes.size()]};
  for (const int read : recipe.reads) options.reads.push_back(vars[read]);
  for (const int write : recipe.writes) options.writes.push_back(vars[write]);
  if (random() % 4 != 0) return push([&world, recipe] { world.apply(recipe); }, options);
  const auto finish_later = [&world, recipe](const Completion& done) {
    try {
      world.apply(recipe);
    } catch (const Injected&) {
      return done(std::current_exception());
    }
    done();
  };
  push_async([finish_later](const Completion& done) { push([=] { finish_later(done); }); }, options);
}

int thrown_by(const std::function<void()>& wait) {
  try {
    wait();
  } catch (const Injected& failure) {
    return failure.task;
  }
  return -1;
}

TEST(RandomGraphs, FromFourThreadsWithFailuresAndRestartsEqualSerialExecution) {
  constexpr int tasks_per_thread = 60, restarts_per_round = 2, rounds = 100;
  size_t failure_count = 0;
  for (int round = 0; round < rounds; ++round) {
    const std::vector<Var> vars(variable_count);
    World world{.seen = std::vector<uint64_t>(4 * tasks_per_thread)};
    World expected = world;
    std::mutex order_mutex;  // makes `pushed` the engine's order too
    std::vector<Recipe> pushed;
    on_threads(4, [&](int thread) {
      std::mt19937 random(round * 4 + thread);
      const unsigned restart_at = random() % tasks_per_thread;
      for (unsigned i = 0; i < tasks_per_thread; ++i) {
        if (i == restart_at && thread < restarts_per_round) stop();
        if (i == (restart_at + 3) % tasks_per_thread && thread < restarts_per_round) start();
        const std::lock_guard lock(order_mutex);
        pushed.push_back(random_recipe(static_cast<int>(pushed.size()), random));
        push_recipe(pushed.back(), world, vars, random);
      }
    });

    std::multiset<int> failures, expected_failures;
    const std::vector<int> marks = run_in_order(pushed, expected, expected_failures);
    for (int task = 0; (task = thrown_by([] { wait_all(); })) >= 0;) failures.insert(task);
    ASSERT_EQ(failures, expected_failures);
    ASSERT_EQ(world.values, expected.values);
    ASSERT_EQ(world.seen, expected.seen);
    for (int i = 0; i < variable_count; ++i) ASSERT_EQ(thrown_by([&] { vars[i].wait(); }), marks[i]);
    failure_count += failures.size();
  }
  EXPECT_GT(failure_count, 20U);
}

TEST(RandomGraphs, UnorderedPushesFromFourThreadsKeepEachThreadsOrder) {
  const Var shared;
  std::array<std::vector<int>, 4> by_thread;
  int total = 0;
  on_threads(4, [&](int thread) {
    for (int i = 0; i < 2000; ++i) {
      push([&, thread, i] { ++total, by_thread[thread].push_back(i); }, {.writes = {shared}});
      if (i % 500 == 0) shared.wait();
    }
  });
  shared.wait();
  EXPECT_EQ(total, 8000);
  for (const std::vector<int>& order : by_thread) EXPECT_TRUE(std::is_sorted(order.begin(), order.end()));
}

}  // namespace
}  // namespace plait::engine
