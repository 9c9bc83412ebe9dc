// What of the plug-in interface the sanitizers should see. test_plugins.py has the rest.
#include <gtest/gtest.h>
#include <plait/plugin.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "unit/backends/plugin/support/net.hpp"

namespace plait::test {
namespace {

// Plug-ins are compiled against these positions, so nothing may be added before the last member of a release.
static_assert(offsetof(plait_plugin, device) == 4 * sizeof(void*));
static_assert(offsetof(plait_plugin_host, value_release) == 46 * sizeof(void*));
static_assert(offsetof(plait_plugin_device, destroy_event) == 21 * sizeof(void*));

/// See mock/mock_plugin.cpp.
void load_mock(const std::string& name, int32_t type_id, const std::string& habit) {
  static std::atomic<int> copies = 0;
  const struct Folder {
    std::filesystem::path path = std::filesystem::temp_directory_path() /
                                 ("plait-mock-" + std::to_string(getpid()) + "-" + std::to_string(copies++));
    ~Folder() { std::filesystem::remove_all(path); }
  } folder;
  std::filesystem::create_directory(folder.path);
  const auto file = folder.path / (name + "." + std::to_string(type_id) + "." + habit + ".so");
  std::filesystem::copy_file(PLAIT_MOCK_PLUGIN, file);
  load_plugin(file);
}

Net relu(int64_t width, float first = 1) {
  Net net;
  const Tensor x = net.random({3, width});
  x.values<float>()[0] = first;
  net.op("Relu", {net.input(x)});
  return net;
}

void expect_right(const Model& model, const Net& net) {
  expect_close(net.run(model), net.run(net.load({.optimize = false})));
}

void in_threads(size_t count, const std::function<void(size_t)>& body) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (size_t i = 0; i < count; ++i) threads.emplace_back(body, i);
}

bool has(const std::string& text, const std::string& part) { return text.find(part) != std::string::npos; }

TEST(Plugins, AnyTypeIdWorksWhenRegisteredAndUsedAtOnce) {
  load_plugin(PLAIT_EXAMPLE_PLUGIN);
  constexpr int32_t ids[] = {-1, 31, 32, 36, 127, 128, 1000, INT32_MAX, INT32_MIN};
  std::atomic<int> winners[std::size(ids)]{};
  // Two threads compete for each id, under different names.
  in_threads(2 * std::size(ids), [&](size_t thread) {
    const int32_t id = ids[thread / 2];
    const std::string name = "odd" + std::to_string(thread);
    try {
      load_mock(name, id, "plain");
      ++winners[thread / 2];
    } catch (const DeviceError& error) {
      EXPECT_PRED2(has, error.what(), "cannot have the type id " + std::to_string(id) + ", which belongs to");
      EXPECT_PRED2(has, device_error([&] { relu(5).load({.device = {name}}); }), "the known ones are 'cpu'");
      return;
    }
    expect_right(relu(5).load({.device = {name}, .strict = true}), relu(5));
  });
  // The example has 1000.
  for (size_t i = 0; i < std::size(ids); ++i) EXPECT_EQ(winners[i], ids[i] == 1000 ? 0 : 1) << ids[i];
  expect_offloaded(relu(5), "example");
}

TEST(Plugins, OneFileMayBeLoadedFromManyThreadsAndThroughC) {
  in_threads(4, [](size_t) { EXPECT_EQ(plait_load_plugin(PLAIT_EXAMPLE_PLUGIN), PLAIT_OK); });
  EXPECT_EQ(plait_load_plugin("/no/such/plugin.so"), PLAIT_DEVICE_ERROR);
  EXPECT_PRED2(has, plait_last_error(), "cannot load the plug-in '/no/such/plugin.so'");
  EXPECT_EQ(plait_load_plugin(nullptr), PLAIT_INPUT_ERROR);
}

// The mock ends the process if two calls overlap.
TEST(Plugins, OneThatIsNotThreadSafeGetsOneCallAtATime) {
  load_mock("serial", 2001, "serial");
  const Model shared = relu(1).load({.device = {"serial"}, .strict = true});
  in_threads(4, [&](size_t thread) {
    for (int64_t width = 1; width <= 20; ++width) {
      expect_right(shared, relu(width));
      expect_right(relu(1).load({.device = {thread % 2 == 0 ? "serial" : "serial:1"}, .strict = true}),
                   relu(width));
    }
  });
}

TEST(Plugins, AFailureInMidRunSparesOtherRuns) {
  int32_t id = 2010;
  for (const std::string habit : {"unlucky", "unlucky_later"}) {
    load_mock(habit, id++, habit);
    const Model model = relu(1).load({.device = {habit}, .strict = true});
    in_threads(2, [&](size_t) {
      for (int run = 0; run < 20; ++run) {
        const std::string message = device_error([&] { relu(4, 13).run(model); });
        EXPECT_PRED2(has, message, "device '" + habit + "' failed to");
        EXPECT_PRED2(has, message, "it met a 13");
        expect_right(model, relu(4));
      }
    });
  }
}

TEST(Plugins, TablesMayBeLongerOrShorterThanThisReleases) {
  load_mock("longer", 2020, "longer");
  load_mock("shorter", 2021, "shorter");
  expect_offloaded(relu(5), "longer");
  expect_offloaded(relu(5), "shorter");
}

TEST(Plugins, AStatedLayoutIsHonoured) {
  load_mock("gappy", 2030, "gappy");
  expect_offloaded_at_every_width("gappy", [](Net& net, int64_t rows, int64_t width) {
    net.output(net.op("Relu", {net.input({rows, width})}));
    net.op("Relu", {net.op("Relu", {net.input({width, rows})})});
  });
}

TEST(Plugins, TheGuardNamesAnInnerNodeThatOverruns) {
  load_mock("sloppy", 2040, "sloppy");
  Net net;
  net.op("Relu", {net.op("Relu", {net.op("Relu", {net.input({2, 5})})})});
  EXPECT_PRED2(has, device_error([&] { net.run(load_guarded(net, "sloppy")); }),
               "node 'Relu1' (Relu) wrote 12 bytes past the end of its buffer of 40 bytes");
}

}  // namespace
}  // namespace plait::test
