#include "engine/pool/cpu_limits.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <string_view>
#include <vector>

#include "base/error.hpp"

namespace plait {
namespace {

// Room for the 8192 cores that a kernel can be built for; a smaller buffer than the kernel's is refused.
using Affinity = std::array<cpu_set_t, 8>;

// All clear if it cannot be read.
Affinity affinity_of(pid_t thread) {
  Affinity mask{};
  sched_getaffinity(thread, sizeof mask, mask.data());
  return mask;
}

unsigned count_cores(const Affinity& mask) { return CPU_COUNT_S(sizeof mask, mask.data()); }

// Empty if it cannot be read. Streams would take the locale's lock, which a fork can leave held.
std::string read_text(const std::string& path) {
  std::string text;
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "re"), std::fclose);
  std::array<char, 4096> block{};
  while (const size_t size = file ? std::fread(block.data(), 1, block.size(), file.get()) : 0) {
    text.append(block.data(), size);
  }
  return text;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t end = 0; (end = text.find(separator)) != text.npos; text.remove_prefix(end + 1)) {
    parts.push_back(text.substr(0, end));
  }
  parts.push_back(text);
  return parts;
}

bool lists_cpu(std::string_view controllers) {
  const auto names = split(controllers, ',');
  return std::find(names.begin(), names.end(), "cpu") != names.end();
}

// No limit is spelled "max" in v2 and -1 in v1.
std::optional<double> quota_of_group(const std::string& folder, bool version2) {
  const std::string text =
      version2 ? read_text(folder + "/cpu.max")
               : read_text(folder + "/cpu.cfs_quota_us") + " " + read_text(folder + "/cpu.cfs_period_us");
  char* rest = nullptr;
  const long long quota = std::strtoll(text.c_str(), &rest, 10);
  const long long period = std::strtoll(rest, nullptr, 10);
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<double>(quota) / static_cast<double>(period);
}

// Each line of `memberships` is "hierarchy:controllers:path", with no controllers in v2.
std::string_view own_group(std::string_view memberships, bool version2) {
  for (const std::string_view line : split(memberships, '\n')) {
    const auto fields = split(line, ':');
    if (fields.size() >= 3 && (version2 ? fields[1].empty() : lists_cpu(fields[1]))) {
      return line.substr(fields[0].size() + fields[1].size() + 2);
    }
  }
  return "";
}

}  // namespace

std::optional<double> cgroup_quota(const std::string& root) {
  const std::string memberships = read_text(root + "/proc/self/cgroup");
  const std::string mounts = read_text(root + "/proc/self/mountinfo");
  std::optional<double> tightest;
  for (const std::string_view line : split(mounts, '\n')) {
    // "id parent device subtree mount-point options [tags] - type source controllers"
    const auto fields = split(line, ' ');
    if (fields.size() < 10) continue;
    const std::string_view type = fields[fields.size() - 3];
    const bool version2 = type == "cgroup2";
    if (!version2 && !(type == "cgroup" && lists_cpu(fields.back()))) continue;

    // A container mounts only its own subtree, while the process's path may still start at the host's root.
    const std::string_view subtree = fields[3] == "/" ? "" : fields[3];
    std::string_view group = own_group(memberships, version2);
    group = group.starts_with(subtree) ? group.substr(subtree.size()) : "";
    if (!group.starts_with('/')) group = "";
    while (true) {
      const auto quota = quota_of_group(fmt::format("{}{}{}", root, fields[4], group), version2);
      if (quota && (!tightest || *quota < *tightest)) tightest = quota;
      if (group.empty()) break;
      group = group.substr(0, group.rfind('/'));
    }
  }
  return tightest;
}

unsigned default_pool_size(const std::string& root) {
  if (const char* setting = std::getenv("PLAIT_THREADS"); setting != nullptr && *setting != '\0') {
    const std::string_view text = setting;
    unsigned threads = 0;
    const auto parsed = std::from_chars(text.begin(), text.end(), threads);
    require<InputError>(parsed.ec == std::errc() && parsed.ptr == text.end() && threads <= max_pool_size,
                        "PLAIT_THREADS is '{}': expected a whole number up to {}, or 0 for the default", text,
                        max_pool_size);
    if (threads > 0) return threads;
  }
  const double cores = std::min(count_cores(affinity_of(getpid())), max_pool_size);
  return std::max(1U, static_cast<unsigned>(std::min(cores, cgroup_quota(root).value_or(cores))));
}

void adopt_process_affinity() {
  const Affinity process = affinity_of(getpid());
  if (!CPU_EQUAL_S(sizeof process, process.data(), affinity_of(0).data())) {
    sched_setaffinity(0, sizeof process, process.data());
  }
}

}  // namespace plait
