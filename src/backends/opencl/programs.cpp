#include "backends/opencl/programs.hpp"

#include "backends/opencl/disk_cache.hpp"
#include "backends/opencl/queue.hpp"
#include "backends/opencl/signal_guard.hpp"
#include "backends/opencl/sources.hpp"
#include "base/log.hpp"

namespace plait::opencl {
namespace {

struct Recipe {
  const char* kernel;
  size_t parameter_bytes, operands;
  std::string_view library, file;
  std::string_view define;
  /// Roughly how many operations of a product take as long as one element of each operand does here.
  double element_work = 16;
  /// As on the CPU, only products may flush denormal numbers.
  bool flushes = false;
};

Recipe recipe_of(Source source) {
  using namespace parameters;
  constexpr bool flushes = true;
  switch (source) {
    case Source::product:
      return {"product", sizeof(Product), 5, "activation.cl", "product.cl", "", 16, flushes};
    case Source::pack:
      return {"pack", sizeof(Pack), 2, "", "pack.cl", "", 64};
    case Source::depthwise:
      return {"window", sizeof(Window), 5, "activation.cl", "window.cl", "", 16, flushes};
    case Source::pool:
      return {"window", sizeof(Window), 5, "", "window.cl", "-DPOOL"};
    case Source::elementwise:
      return {"elementwise", sizeof(Elementwise), 4, "activation.cl", "elementwise.cl", "", 32};
    case Source::logic:
      return {"logic", sizeof(Elementwise), 4, "bits.cl", "logic.cl", "", 128};
    case Source::math:
      return {"math", sizeof(Elementwise), 4, "", "math.cl", "", 512};
    case Source::move:
      return {"move", sizeof(Move), 3, "bits.cl", "move.cl", "", 64};
    case Source::resample:
      return {"resample", sizeof(Resample), 3, "", "resample.cl", "", 128};
    case Source::hide_keys:
      return {"hide_keys", sizeof(HideKeys), 4, "", "hide_keys.cl", "", 128};
    case Source::softmax:
      return {"normalize_rows", sizeof(Normalize), 4, "fold.cl", "normalize.cl", "", 64};
    case Source::norm:
      return {"normalize_rows", sizeof(Normalize), 4, "fold.cl", "normalize.cl", "-DNORM", 32};
    default:
      return {"reduce", sizeof(Reduce), 2, "fold.cl", "reduce.cl", "", 32};
  }
}

std::string source_of(const Recipe& recipe) {
  std::string text;
  const std::string_view names[] = {"parameters.h", "common.cl", recipe.library, recipe.file};
  for (const std::string_view name : names) {
    for (const SourceFile& file : source_files) {
      if (file.name == name) text += fmt::format("#line 1 \"{}\"\n{}", name, file.text);
    }
  }
  return text;
}

/// Empty if the driver will not give it.
std::string binary_of(cl_program program) {
  size_t size = 0;
  if (api().clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, nullptr) != CL_SUCCESS)
    return {};
  std::string binary(size, '\0');
  char* target = binary.data();
  if (api().clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof target, static_cast<void*>(&target),
                             nullptr) != CL_SUCCESS)
    return {};
  return binary;
}

std::string log_of(cl_program program, cl_device_id device) {
  size_t size = 0;
  PLAIT_CL(clGetProgramBuildInfo, program, device, CL_PROGRAM_BUILD_LOG, 0, nullptr, &size);
  std::string log(size, '\0');
  PLAIT_CL(clGetProgramBuildInfo, program, device, CL_PROGRAM_BUILD_LOG, size, log.data(), nullptr);
  return log.substr(0, log.find('\0'));
}

/// PoCL 3.1 aborts in pocl_release_dlhandle_cache if a kernel is launched on a wider grid than ever before
/// while another launch of it runs. So the widest comes first, with parameters that leave it nothing to do.
void launch_widest_grid(Queue queue, const Program& program, const Recipe& recipe) {
  queue.launch({.program = &program,
                .parameters = std::string(recipe.parameter_bytes, '\0'),
                .operands = std::vector<DevicePointer>(recipe.operands),
                .groups = static_cast<int64_t>(Queue::widest_grid / program.group_size)});
  queue.finish();
}

}  // namespace

const Program& Programs::get(Source source, const Variant& variant) {
  const Program& program = get_exactly(source, variant);
  return program.fits ? program : get(source, *smaller_than(variant));
}

/// It depends on the registers and the local memory that the compiled kernel needs.
size_t Programs::group_limit(const Program& program) const {
  const auto kernel = PLAIT_CL_MAKE(clCreateKernel, program.handle.get(), program.kernel);
  size_t limit = 0;
  PLAIT_CL(clGetKernelWorkGroupInfo, kernel.get(), device_.id, CL_KERNEL_WORK_GROUP_SIZE, sizeof limit,
           &limit, nullptr);
  return limit;
}

const Program& Programs::get_exactly(Source source, const Variant& variant) {
  const Recipe recipe = recipe_of(source);
  const int64_t group = source == Source::product ? variant.side * variant.side : variant.group;
  // Drivers print their warnings, which are no use to the host program.
  std::string options = fmt::format("-cl-std=CL1.2 -w -DWIDTH={} -DGROUP={} -DSPAN={} {}", variant.width,
                                    group, variant.span, recipe.define);
  options += device_.divides_exactly ? " -cl-fp32-correctly-rounded-divide-sqrt" : " -DDIVIDES_ROUGHLY";
  if (recipe.flushes) options += " -cl-denorms-are-zero";
  if (source == Source::product)
    options += fmt::format(" -DSIDE={} -DROWS={} -DPANEL={}", variant.side, variant.rows, variant.panel());

  std::unique_lock finding(mutex_);
  Entry& entry = entries_[{source, options}];
  finding.unlock();
  const std::lock_guard building(entry.building);
  if (entry.program.handle) return entry.program;
  Program program{build(source_of(recipe), options, recipe.kernel), recipe.kernel, static_cast<size_t>(group),
                  &variant, recipe.element_work};
  program.fits = group == 1 || program.group_size <= group_limit(program);
  if (program.fits && device_.description.find("Portable Computing Language") != std::string::npos)
    launch_widest_grid(Queue(context_, device_), program, recipe);
  entry.program = std::move(program);
  return entry.program;
}

Owned<cl_program> Programs::build(const std::string& text, const std::string& options,
                                  const char* kernel) const {
  const SignalGuard signals;
  const CacheEntry cached(fmt::format("{}{}\n{}", device_.identity, options, text));
  Owned<cl_program> program = from_binary(cached.read(), options, kernel);
  if (logging())
    log_line(fmt::format("opencl: {} {} ({})", program ? "cached" : "compiling", kernel, options));
  if (program) return program;
  program = from_source(text, options, kernel);
  cached.write(binary_of(program.get()));
  return program;
}

/// Null if there is no binary, or the driver no longer takes it.
Owned<cl_program> Programs::from_binary(const std::string& binary, const std::string& options,
                                        const char* kernel) const {
  if (binary.empty()) return nullptr;
  const size_t size = binary.size();
  const auto* bytes = reinterpret_cast<const unsigned char*>(binary.data());
  try {
    auto program = PLAIT_CL_MAKE(clCreateProgramWithBinary, context_, 1, &device_.id, &size, &bytes, nullptr);
    PLAIT_CL(clBuildProgram, program.get(), 1, &device_.id, options.c_str(), nullptr, nullptr);
    PLAIT_CL_MAKE(clCreateKernel, program.get(), kernel);
    return program;
  } catch (const DeviceError&) {
    return nullptr;
  }
}

Owned<cl_program> Programs::from_source(const std::string& text, const std::string& options,
                                        const char* kernel) const {
  const char* start = text.c_str();
  auto program = PLAIT_CL_MAKE(clCreateProgramWithSource, context_, 1, &start, nullptr);
  const cl_int status =
      api().clBuildProgram(program.get(), 1, &device_.id, options.c_str(), nullptr, nullptr);
  if (status == CL_BUILD_PROGRAM_FAILURE) {
    fail<DeviceError>(
        "{} could not compile the kernel '{}'; update its driver, try another PLAIT_OPENCL_VARIANT, or use "
        "device 'cpu'. The compiler's log:\n{}",
        device_.description, kernel, log_of(program.get(), device_.id));
  }
  check(status, "clBuildProgram");
  return program;
}

}  // namespace plait::opencl
