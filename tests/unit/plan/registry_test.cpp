// The registry of devices, under threads.
#include <gtest/gtest.h>

#include <latch>
#include <thread>

#include "device/host.hpp"
#include "support/mock_device.hpp"

namespace plait::testing {
namespace {

void at_once(int count, const std::function<void(int)>& body) {
  std::latch start(count);
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int i = 0; i < count; ++i) {
    threads.emplace_back([&, i] {
      start.arrive_and_wait();
      body(i);
    });
  }
}

std::string error_of(const std::function<void()>& call) {
  try {
    call();
  } catch (const DeviceError& error) {
    return error.what();
  }
  return {};
}

TEST(Registry, TakesAnyTypeIdFromThreadsThatRace) {
  const int32_t ids[] = {-1, 31, 32, 36, 127, 128, 1000, INT32_MAX, INT32_MIN};
  static std::array<Mock, 2 * std::size(ids)> mocks;
  std::array<std::atomic<int>, std::size(ids)> winners{};
  at_once(std::ssize(mocks), [&](int thread) {
    Mock& mock = mocks[thread];
    mock.name = fmt::format("racer{}", thread);
    const int32_t id = ids[thread / 2];
    for (const int32_t other : ids) {
      const std::string error = error_of([&] { EXPECT_EQ(find_kind(other).type_id, other); });
      EXPECT_TRUE(error.empty() || error.starts_with("there is no device with the type id")) << error;
    }
    const std::string error = error_of([&] { register_kind(mock.kind(id)); });
    if (error.empty()) ++winners[thread / 2];
    EXPECT_TRUE(error.empty() || error.find("which belongs to 'racer") != std::string::npos) << error;
    EXPECT_EQ(use_device(find_kind(id).name).allocate(10).size(), 10);
  });
  for (size_t i = 0; i < std::size(ids); ++i) {
    EXPECT_EQ(winners[i], 1);
    EXPECT_EQ(mocks[2 * i].starts + mocks[2 * i + 1].starts, 1);
  }
}

TEST(Registry, StartsADeviceOnceAndRetriesAFailedStart) {
  Mock& mock = Mock::add();
  int attempts = 0;
  mock.on_start = [&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    require<DeviceError>(++attempts > 1, "not yet");
  };
  EXPECT_FALSE(memory().contains(mock.name));
  std::atomic<int> failures = 0;
  at_once(16, [&](int /*thread*/) {
    if (!error_of([&] { EXPECT_EQ(use_device(mock.name).attributes().alignment, 256); }).empty()) ++failures;
  });
  EXPECT_EQ(failures, 1);
  EXPECT_EQ(mock.starts, 1);
  EXPECT_EQ(&use_device(mock.name), &use_device(mock.name + ":0"));
}

TEST(Registry, RefusesWrongNamesAndListsTheKnownOnes) {
  Mock& mock = Mock::add();
  for (const char* name : {"tpu", "", "cpu:", "cpu:-1", "cpu:0x", "CPU"}) {
    const std::string error = error_of([&] { use_device(name); });
    EXPECT_TRUE(error.starts_with(fmt::format("there is no device '{}'; the known ones are 'cpu', ", name)));
    EXPECT_NE(error.find(mock.name), std::string::npos);
  }
  EXPECT_NE(error_of([] { use_device("cpu:1"); }), "");
  EXPECT_EQ(error_of([&] { register_kind(mock.kind(5)); }), "there is a device '" + mock.name + "' already");
  EXPECT_NE(error_of([] { register_kind({.name = "a:b", .type_id = 5}); }), "");
  EXPECT_EQ(list_devices().back().description, "a mock");
  EXPECT_EQ(mock.starts, 0);
}

TEST(Device, CopiesRowsAndCountsItsMemory) {
  for (const std::string& name : {std::string(host_name), Mock::add().name}) {
    StartedDevice& device = use_device(name);
    const size_t before = memory().at(name).live;
    {
      const DeviceMemory block = device.upload("0123456789", 10);
      EXPECT_EQ(memory().at(name).live, before + 10);
      std::string text(10, ' ');
      StartedDevice::StreamLoan stream(device);
      stream.use().upload({block.handle(), 1}, "abcd", {.count = 2, .bytes = 2, .pitch = 4});
      stream.use().download(text.data(), {block.handle()}, {.count = 3, .bytes = 2, .pitch = 3});
      stream.finish();
      EXPECT_EQ(text, "0a34d7    ");
    }
    EXPECT_EQ(memory().at(name).live, before);
  }
}

}  // namespace
}  // namespace plait::testing
