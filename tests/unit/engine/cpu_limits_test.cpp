#include "engine/pool/cpu_limits.hpp"
#include "base/cgroup.hpp"
#include "base/memory.hpp"
#include "base/memory_room.hpp"

#include <fmt/core.h>
#include <gtest/gtest.h>
#include <sched.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <plait/error.hpp>

namespace plait {
namespace {

constexpr const char* version2_mount =
    "30 25 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n";

// Each test builds the part of /proc and /sys that a container would see.
class CpuLimits : public testing::Test {
 protected:
  CpuLimits() { unsetenv("PLAIT_THREADS"); }
  ~CpuLimits() override {
    unsetenv("PLAIT_THREADS");
    std::filesystem::remove_all(root);
  }

  void write(const std::string& path, const std::string& text) const {
    std::filesystem::create_directories(std::filesystem::path(root + path).parent_path());
    std::ofstream(root + path) << text;
  }

  const std::string root = testing::TempDir() + "plait-cgroup-" + std::to_string(getpid());
};

using MemoryLimits = CpuLimits;

TEST_F(MemoryLimits, Version2CountsSwapAndNotTheCacheOfFiles) {
  write("/proc/self/mountinfo", version2_mount);
  write("/proc/self/cgroup", "0::/pod/box\n");
  write("/sys/fs/cgroup/pod/box/memory.max", "max\n");
  EXPECT_FALSE(cgroup_memory(0, root));
  write("/sys/fs/cgroup/pod/memory.max", "1000\n");
  write("/sys/fs/cgroup/pod/memory.current", "900\n");
  write("/sys/fs/cgroup/pod/memory.stat", "anon 600\ninactive_file 200\nactive_file 100\n");
  EXPECT_EQ(cgroup_memory(0, root)->room, 400);
  EXPECT_EQ(cgroup_memory(5000, root)->room, 5400);
  write("/sys/fs/cgroup/pod/memory.swap.max", "50\n");
  EXPECT_EQ(cgroup_memory(5000, root)->limit, 1050);
  write("/sys/fs/cgroup/pod/box/memory.max", "300\n");
  EXPECT_EQ(cgroup_memory(0, root)->room, 300);
}

TEST_F(MemoryLimits, Version1HasOtherNames) {
  write("/proc/self/mountinfo", "31 25 0:27 /docker/a /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n");
  write("/proc/self/cgroup", "4:memory:/docker/a\n");
  write("/sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  EXPECT_FALSE(cgroup_memory(0, root));
  write("/sys/fs/cgroup/memory/memory.limit_in_bytes", "1000\n");
  write("/sys/fs/cgroup/memory/memory.usage_in_bytes", "900\n");
  write("/sys/fs/cgroup/memory/memory.stat", "inactive_file 1\ntotal_inactive_file 200\n");
  EXPECT_EQ(cgroup_memory(0, root)->room, 300);
}

TEST_F(MemoryLimits, ABlockThatTheContainerHasNoRoomForIsALimitError) {
  constexpr size_t megabyte = 1 << 20;
  write("/proc/self/mountinfo", version2_mount);
  write("/proc/self/cgroup", "0::/\n");
  write("/sys/fs/cgroup/memory.max", std::to_string(100 * megabyte));
  write("/sys/fs/cgroup/memory.swap.max", "0");
  write("/sys/fs/cgroup/memory.current", std::to_string(70 * megabyte));
  read_memory_limits_under(root.c_str());
  EXPECT_NO_THROW(Memory(20 * megabyte));
  EXPECT_THROW(Memory::lasting(40 * megabyte), LimitError);
  // A refusal is never from an old reading. Blocks that are still untouched count too.
  write("/sys/fs/cgroup/memory.current", "0");
  const Memory first = Memory::lasting(60 * megabyte);
  EXPECT_THROW(Memory(60 * megabyte), LimitError);
  read_memory_limits_under("");
}

TEST_F(CpuLimits, Version2TakesTheTightestAncestor) {
  write("/proc/self/mountinfo", version2_mount);
  write("/proc/self/cgroup", "0::/pods/pod:1/app\n");
  write("/sys/fs/cgroup/pods/pod:1/app/cpu.max", "max 100000\n");
  EXPECT_EQ(cgroup_quota(root), std::nullopt);
  write("/sys/fs/cgroup/pods/pod:1/cpu.max", "400000 100000\n");
  EXPECT_EQ(cgroup_quota(root), 4);
  write("/sys/fs/cgroup/pods/cpu.max", "75000 50000\n");
  EXPECT_EQ(cgroup_quota(root), 1.5);
  EXPECT_EQ(default_pool_size(root), 1U);
}

TEST_F(CpuLimits, Version1FindsTheCpuControllerOfAMountedSubtree) {
  write("/proc/self/mountinfo",
        "40 30 0:31 /docker/abc /sys/fs/cgroup/cpuset ro - cgroup cgroup rw,cpuset\n"
        "41 30 0:32 /docker/abc /sys/fs/cgroup/cpu,cpuacct ro master:9 - cgroup cgroup rw,cpu,cpuacct\n");
  write("/proc/self/cgroup", "5:cpuset:/elsewhere\n4:cpu,cpuacct:/docker/abc/job\n0::/\n");
  write("/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  write("/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(cgroup_quota(root), std::nullopt);
  write("/sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_quota_us", "25000\n");
  write("/sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(cgroup_quota(root), 0.25);
  EXPECT_EQ(default_pool_size(root), 1U);
}

TEST_F(CpuLimits, MissingOrGarbledFilesMeanNoQuota) {
  EXPECT_EQ(cgroup_quota(root), std::nullopt);
  write("/proc/self/mountinfo", fmt::format("- - -\n\n{}", version2_mount));
  write("/proc/self/cgroup", "::\n0::nonsense");
  write("/sys/fs/cgroup/cpu.max", "5000 0");
  EXPECT_EQ(cgroup_quota(root), std::nullopt);
}

TEST_F(CpuLimits, TheAffinityMaskBoundsALooseQuota) {
  write("/proc/self/mountinfo", version2_mount);
  write("/proc/self/cgroup", "0::/\n");
  write("/sys/fs/cgroup/cpu.max", "500000000 100000\n");
  cpu_set_t all, one{};
  sched_getaffinity(0, sizeof all, &all);
  EXPECT_EQ(default_pool_size(root), static_cast<unsigned>(CPU_COUNT(&all)));
  CPU_SET(sched_getcpu(), &one);
  sched_setaffinity(0, sizeof one, &one);
  EXPECT_EQ(default_pool_size(root), 1U);
  sched_setaffinity(0, sizeof all, &all);
}

TEST_F(CpuLimits, TheEnvironmentOverridesAndIsChecked) {
  setenv("PLAIT_THREADS", "7", 1);
  EXPECT_EQ(default_pool_size(root), 7U);
  for (const char* wrong : {"-1", "two", "3x", "1.5", "99999", "99999999999999999999"}) {
    setenv("PLAIT_THREADS", wrong, 1);
    EXPECT_THROW(default_pool_size(root), InputError) << wrong;
  }
}

}  // namespace
}  // namespace plait
