#include "engine/pool/cpu_limits.hpp"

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
