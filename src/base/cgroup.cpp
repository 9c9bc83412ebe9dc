#include "base/cgroup.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <string_view>
#include <vector>

#include "base/function_ref.hpp"

namespace plait {
namespace {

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

bool lists(std::string_view controllers, std::string_view controller) {
  return std::ranges::count(split(controllers, ','), controller) > 0;
}

// Each line of `memberships` is "hierarchy:controllers:path", with no controllers in v2.
std::string_view own_group(std::string_view memberships, std::string_view controller, bool version2) {
  for (const std::string_view line : split(memberships, '\n')) {
    const auto fields = split(line, ':');
    if (fields.size() >= 3 && (version2 ? fields[1].empty() : lists(fields[1], controller))) {
      return line.substr(fields[0].size() + fields[1].size() + 2);
    }
  }
  return "";
}

/// Visits the folder of the process's group and those of its ancestors, in each hierarchy that may have the
/// controller.
void for_each_group(const std::string& root, std::string_view controller,
                    FunctionRef<void(const std::string& folder, bool version2)> visit) {
  const std::string memberships = read_text(root + "/proc/self/cgroup");
  const std::string mounts = read_text(root + "/proc/self/mountinfo");
  for (const std::string_view line : split(mounts, '\n')) {
    // "id parent device subtree mount-point options [tags] - type source controllers"
    const auto fields = split(line, ' ');
    if (fields.size() < 10) continue;
    const std::string_view type = fields[fields.size() - 3];
    const bool version2 = type == "cgroup2";
    if (!version2 && !(type == "cgroup" && lists(fields.back(), controller))) continue;

    // A container mounts only its own subtree, while the process's path may still start at the host's root.
    const std::string_view subtree = fields[3] == "/" ? "" : fields[3];
    std::string_view group = own_group(memberships, controller, version2);
    group = group.starts_with(subtree) ? group.substr(subtree.size()) : "";
    if (!group.starts_with('/')) group = "";
    while (true) {
      visit(std::string(root).append(fields[4]).append(group), version2);
      if (group.empty()) break;
      group = group.substr(0, group.rfind('/'));
    }
  }
}

/// The number that the text starts with. No limit is spelled "max" in v2, and -1 or nearly 2^63 in v1.
std::optional<int64_t> leading_number(const char* text) {
  char* end = nullptr;
  const long long number = std::strtoll(text, &end, 10);
  return end != text && number >= 0 && number < INT64_MAX / 4 ? std::optional<int64_t>(number) : std::nullopt;
}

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

std::optional<MemoryAllowance> allowance_of_group(const std::string& folder, bool version2,
                                                  int64_t machine_swap) {
  const auto number = [&](const char* name) {
    return leading_number(read_text(folder + "/memory." + name).c_str());
  };
  const std::optional<int64_t> resident = number(version2 ? "max" : "limit_in_bytes");
  if (!resident) return std::nullopt;
  int64_t limit = *resident + machine_swap, used = 0;
  if (version2) {
    limit = std::min(limit, *resident + number("swap.max").value_or(machine_swap));
    used = number("current").value_or(0) + number("swap.current").value_or(0);
  } else {
    // These two count memory and swap together.
    limit = std::min(limit, number("memsw.limit_in_bytes").value_or(limit));
    used = number("memsw.usage_in_bytes").value_or(number("usage_in_bytes").value_or(0));
  }
  const std::string statistics = "\n" + read_text(folder + "/memory.stat");
  for (const char* const reclaimable : {"active_file ", "inactive_file ", "slab_reclaimable "}) {
    const std::string key = std::string(version2 ? "\n" : "\ntotal_") + reclaimable;
    if (const size_t found = statistics.find(key); found != statistics.npos)
      used -= leading_number(statistics.c_str() + found + key.size()).value_or(0);
  }
  return MemoryAllowance{static_cast<size_t>(limit),
                         static_cast<size_t>(std::clamp<int64_t>(limit - used, 0, limit))};
}

}  // namespace

std::optional<double> cgroup_quota(const std::string& root) {
  std::optional<double> tightest;
  for_each_group(root, "cpu", [&](const std::string& folder, bool version2) {
    const auto quota = quota_of_group(folder, version2);
    if (quota && (!tightest || *quota < *tightest)) tightest = quota;
  });
  return tightest;
}

std::optional<MemoryAllowance> cgroup_memory(size_t machine_swap, const std::string& root) {
  std::optional<MemoryAllowance> tightest;
  for_each_group(root, "memory", [&](const std::string& folder, bool version2) {
    const auto own = allowance_of_group(folder, version2, static_cast<int64_t>(machine_swap));
    if (!own) return;
    const MemoryAllowance others = tightest.value_or(*own);
    tightest = {std::min(own->limit, others.limit), std::min(own->room, others.room)};
  });
  return tightest;
}

}  // namespace plait
