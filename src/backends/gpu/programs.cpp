#include "backends/gpu/programs.hpp"

#include <array>

#include "backends/gpu/disk_cache.hpp"
#include "backends/gpu/queue.hpp"
#include "backends/gpu/sources.hpp"
#include "backends/gpu/trials/trials.hpp"
#include "base/log.hpp"

namespace plait::gpu {
namespace {

struct Recipe {
  const char* kernel;
  size_t parameter_bytes, operands;
  std::array<std::string_view, 2> libraries;
  std::string_view file;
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
      return {"product", sizeof(Product), 6, {"activation.cl", "weights.cl"}, "product.cl", "", 16, flushes};
    case Source::thin:
      return {"thin", sizeof(Product), 6, {"activation.cl", "weights.cl"}, "thin.cl", "", 16, flushes};
    case Source::look_up:
      return {"look_up", sizeof(LookUp), 5, {"bits.cl"}, "look_up.cl", "", 16};
    case Source::rotate:
      return {"rotate_pairs", sizeof(Rotate), 5, {"bits.cl"}, "rotate.cl", "", 16};
    case Source::cache_tokens:
      return {"cache_tokens", sizeof(CacheTokens), 8, {"bits.cl", "cache.cl"}, "cache_tokens.cl", "", 64};
    case Source::attend_to_cache:
      return {"attend_to_cache",
              sizeof(AttendToCache),
              7,
              {"bits.cl", "cache.cl"},
              "attend_to_cache.cl",
              "",
              16,
              flushes};
    case Source::sum_integers:
      return {"sum_integers", sizeof(SumIntegers), 2, {"bits.cl"}, "sum_integers.cl", "", 64};
    case Source::pack:
      return {"pack", sizeof(Pack), 2, {}, "pack.cl", "", 64};
    case Source::depthwise:
      return {"window", sizeof(Window), 5, {"activation.cl"}, "window.cl", "", 16, flushes};
    case Source::pool:
      return {"window", sizeof(Window), 5, {}, "window.cl", "-DPOOL"};
    case Source::elementwise:
      return {"elementwise", sizeof(Elementwise), 4, {"activation.cl"}, "elementwise.cl", "", 32};
    case Source::logic:
      return {"logic", sizeof(Elementwise), 4, {"bits.cl"}, "logic.cl", "", 128};
    case Source::math:
      return {"math", sizeof(Elementwise), 4, {}, "math.cl", "", 512};
    case Source::move:
      return {"move", sizeof(Move), 3, {"bits.cl"}, "move.cl", "", 64};
    case Source::resample:
      return {"resample", sizeof(Resample), 3, {}, "resample.cl", "", 128};
    case Source::hide_keys:
      return {"hide_keys", sizeof(HideKeys), 4, {}, "hide_keys.cl", "", 128};
    case Source::attention:
      return {"attention", sizeof(Attention), 7, {"fold.cl"}, "attention.cl", "-DROOMY", 16, flushes};
    case Source::softmax:
      return {"normalize_rows", sizeof(Normalize), 4, {"fold.cl"}, "normalize.cl", "", 64};
    case Source::norm:
      return {"normalize_rows", sizeof(Normalize), 4, {"fold.cl"}, "normalize.cl", "-DNORM", 32};
    default:
      return {"reduce", sizeof(Reduce), 2, {"fold.cl"}, "reduce.cl", "", 32};
  }
}

std::string text_of(std::string_view api, Source source, const Variant& variant) {
  const Recipe recipe = recipe_of(source);
  const std::string dialect = fmt::format("{}.inc", api);
  const bool multiplies = source == Source::product;
  const std::string_view tile = variant.pieces > 0 ? "tensor_tile.cl"
                                : variant.side > 1 ? "shared_tile.cl"
                                                   : "register_tile.cl";
  const std::string_view names[] = {"parameters.h",
                                    api == "cuda" ? "ptx.inc" : "",
                                    dialect,
                                    "common.cl",
                                    recipe.libraries[0],
                                    recipe.libraries[1],
                                    multiplies ? "windows.cl" : "",
                                    multiplies ? tile : "",
                                    recipe.file};
  std::string text;
  for (const std::string_view name : names) {
    for (const SourceFile& file : source_files) {
      if (file.name == name) text += fmt::format("#line 1 \"{}\"\n{}", name, file.text);
    }
  }
  return text;
}

/// PoCL 3.1 aborts in pocl_release_dlhandle_cache if a kernel is launched on a wider grid than ever before
/// while another launch of it runs. So the widest comes first, with parameters that leave it nothing to do.
void launch_widest_grid(Port& port, const Program& program, const Recipe& recipe) {
  Queue queue(port);
  queue.launch({.program = &program,
                .parameters = std::string(recipe.parameter_bytes, '\0'),
                .operands = std::vector<DevicePointer>(recipe.operands),
                .groups = static_cast<int64_t>(port.traits().widest_grid / program.group_size)});
  queue.finish();
}

}  // namespace

const Program& Programs::get(Source source, const Variant& variant, WeightFormat format) {
  const Program& program = get_exactly(source, variant, format);
  return program.fits ? program : get(source, *variant.smaller, format);
}

const Program& Programs::get_exactly(Source source, const Variant& variant, WeightFormat format) {
  const Recipe recipe = recipe_of(source);
  const bool reads_weights = source == Source::product || source == Source::thin;
  const bool is_square = reads_weights || source == Source::attention;
  const int64_t group = is_square ? variant.side * variant.side : variant.group;
  std::string options = fmt::format("{} -DWIDTH={} -DGROUP={} -DSPAN={} {}", port_.options(recipe.flushes),
                                    variant.width, group, variant.span, recipe.define);
  if (is_square) {
    options += fmt::format(" -DSIDE={} -DROWS={} -DPANEL={} -DPIECES={}", variant.side, variant.rows,
                           variant.panel(), source == Source::product ? variant.pieces : 0);
  }
  if (reads_weights)
    options += fmt::format(" -DBITS={}{}", format.bits, format.type == DataType::bfloat16 ? " -DBFLOAT" : "");

  std::unique_lock finding(mutex_);
  Entry& entry = entries_[{source, options}];
  finding.unlock();
  const std::lock_guard building(entry.building);
  if (entry.program.code) return entry.program;

  const Traits& traits = port_.traits();
  const Build build{recipe.kernel, text_of(traits.api, source, variant), std::move(options)};
  const CacheEntry cached(traits.api, fmt::format("{}{}\n{}", traits.identity, build.options, build.text));
  const std::string binary = cached.read();
  Program program{binary.empty() ? nullptr : port_.load(build, binary),
                  source,
                  format,
                  recipe.kernel,
                  static_cast<size_t>(group),
                  &variant,
                  recipe.element_work};
  const bool is_new = !program.code;
  if (logging())
    log_line(fmt::format("{}: {} {} ({})", traits.api, is_new ? "compiling" : "cached", build.kernel,
                         build.options));
  if (is_new) program.code = port_.compile(build);
  program.fits = group == 1 || program.group_size <= program.code->group_limit();
  if (program.fits && traits.needs_widest_grid_first) launch_widest_grid(port_, program, recipe);
  if (program.fits && is_new) {
    // So the cache also remembers that this device and driver have passed.
    try_out(port_, program);
    cached.write(program.code->binary());
  }
  entry.program = std::move(program);
  return entry.program;
}

}  // namespace plait::gpu
