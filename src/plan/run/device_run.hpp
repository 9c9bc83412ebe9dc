// Running a plan off the CPU. Its uploads, steps and downloads are queued on one stream, by the caller or
// by tasks on the device's lanes, and the calling thread then waits for that stream, once.
#pragma once

#include "plan/run/segment.hpp"

namespace plait {

/// `memory` has the outputs allocated, but for a State's presents, and no arena.
void run_on_device(const Schedule& schedule, const Plan& plan, const RunMemory& memory, RunContext& context);

}  // namespace plait
