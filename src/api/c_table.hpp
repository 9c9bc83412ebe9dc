// What the C interface's plait_table is a handle to.
#pragma once

#include <string>
#include <vector>

struct plait_table {
  std::vector<std::vector<std::string>> rows;
};
