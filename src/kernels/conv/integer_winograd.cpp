#include "kernels/conv/integer_winograd.hpp"

#include <cstring>
#include <utility>

#include "base/checkpoint.hpp"
#include "kernels/loops.hpp"

namespace plait::kernels {
namespace {

constexpr int64_t tile_points = WinogradTiles::points;
/// Transforming the weights is then a twentieth of the work, and with 128 channels a block still fits 512
/// KiB.
constexpr int64_t most_integer_tiles = 30;
/// The outputs of this many tiles stay in L1 for their epilogue.
constexpr int64_t finished_tiles = 8;
/// The inverse transform leaves 26 bits of a sum.
constexpr int64_t sum_limit = int64_t{1} << 25;

/// One filter less its zero point, and its sum. None if a weight is then no byte, or a sum of them could be
/// too large.
std::optional<int32_t> centre_filter(const uint8_t* source, int64_t count, const Levels& levels,
                                     int8_t* out) {
  const uint8_t sign_bit = levels.sign_bit();
  const auto zero = static_cast<int16_t>(levels.unsigned_zero());
  int64_t sum = 0, size = 0;
  int16_t beyond = 0;
  const auto centre = [&](int64_t first, auto length) {
    int16_t part = 0, part_size = 0;
    int8_t centred[64];
    for (int64_t i = 0; i < length; ++i) {
      const auto weight = static_cast<int16_t>((source[first + i] ^ sign_bit) - zero);
      beyond = static_cast<int16_t>(beyond | (weight + 128));
      part = static_cast<int16_t>(part + weight);
      part_size = static_cast<int16_t>(part_size + std::max(weight, static_cast<int16_t>(-weight)));
      centred[i] = static_cast<int8_t>(weight);
    }
    std::memcpy(out + first, centred, length);
    sum += part;
    size += part_size;
  };
  // At -O2 only a loop of a fixed length is vectorised.
  int64_t done = 0;
  for (; done + 64 <= count; done += 64) centre(done, std::integral_constant<int64_t, 64>());
  centre(done, count - done);
  const int64_t larger_side = (size + std::abs(sum)) / 2;
  if ((beyond & ~0xFF) != 0 || 255 * larger_side >= sum_limit) return std::nullopt;
  return static_cast<int32_t>(sum);
}

/// On an output of few pixels, transforming the weights takes longer than the direct algorithm. Against VNNI
/// it gains a sixth on Zen 4, and that rests on adding beside the multiplications.
bool beats_direct(const Machine& machine, const MicroKernel& direct, int64_t pixels) {
  if (direct.name == "plain") return pixels >= 16;
  return direct.name == "vnni" && machine.forced.empty() &&
         machine.features.contains(feature::spare_adders) && pixels >= 400;
}

}  // namespace

std::optional<TileFilters> TileFilters::pack(const Machine& machine, const ByteMatrices& filters,
                                             int64_t pixels, Allocator allocate) {
  const SimdTarget& simd = *machine.simd;
  const int64_t lanes = simd.lanes, channels = filters.channels;
  if (simd.integer_tile_weights == nullptr || channels < 2 * lanes || filters.columns < lanes)
    return std::nullopt;
  if (!beats_direct(machine, choose_byte_kernel(machine, filters), pixels)) return std::nullopt;

  TileFilters packed;
  packed.kernel_ = &*std::ranges::find(simd.byte_products, PanelFormat::shorts, &MicroKernel::right);
  packed.depth_ = round_up(channels, packed.kernel_->depth_unit);
  const int64_t width = packed.kernel_->tile.columns, stride = 9 * packed.depth_;
  const int64_t columns = round_up(filters.columns, width);
  std::vector<int8_t> centred(columns * stride);
  for (int64_t filter = 0; filter < filters.columns; ++filter) {
    const auto sum = centre_filter(filters.data + filter * filters.column_stride, filters.depth(),
                                   filters.levels.from(filter), &centred[filter * stride]);
    if (!sum) return std::nullopt;
    packed.column_sums_.push_back(*sum);
  }

  packed.data_ = allocate(columns * stride);
  // Transposing a panel gives [channel][tap][filter], of which two channels are then interleaved.
  std::vector<uint8_t> by_lane(stride * width);
  auto* out = static_cast<uint8_t*>(packed.data_.get());
  for (int64_t first = 0; first < columns; first += width) {
    simd.transpose_bytes({width, stride},
                         {reinterpret_cast<const uint8_t*>(&centred[first * stride]), stride},
                         {by_lane.data(), width});
    for (int64_t channel = 0; channel < packed.depth_; channel += 2, out += 18 * width)
      simd.transpose_bytes({2, 9 * width}, {&by_lane[channel * 9 * width], 9 * width}, {out, 2});
  }
  return packed;
}

IntegerWinograd::IntegerWinograd(const Machine& machine, const ConvSize& size, const TileFilters& filters)
    : simd_(machine.simd),
      filters_(&filters),
      size_(size),
      group_(2 * filters.kernel().tile.columns),
      tiles_(size.images * ceil_div(size.height.output, 4) * ceil_div(size.width.output, 4)),
      block_tiles_(even_share(tiles_, most_integer_tiles, filters.kernel().tile.rows)),
      input_stride_(staggered(block_tiles_ * filters.depth() / 2)),
      weight_stride_(staggered(filters.depth() / 2 * filters.kernel().tile.columns)),
      sum_stride_(staggered(block_tiles_ * group_)) {
  // With few blocks, the threads share their filters out too, and each transforms the inputs again.
  const int64_t blocks = ceil_div(tiles_, block_tiles_);
  task_filters_ = even_share(
      size.filters, ceil_div(size.filters, blocks < 4 * machine.threads ? machine.threads : 1), group_);
}

size_t IntegerWinograd::scratch_bytes() const {
  const int64_t words =
      tile_points * (input_stride_ + sum_stride_) + 6 * weight_stride_ + 16 * finished_tiles * group_;
  return words * sizeof(int32_t) + size_.channels;
}

IntegerWinograd::Room IntegerWinograd::divide(std::byte* scratch) const {
  const auto take = [&]<class T>(T, int64_t words) {
    return reinterpret_cast<T*>(std::exchange(scratch, scratch + words * sizeof(int32_t)));
  };
  return {{take(int16_t(), tile_points * input_stride_), 2 * input_stride_},
          {take(int16_t(), 6 * weight_stride_), 2 * weight_stride_},
          {take(int32_t(), tile_points * sum_stride_), sum_stride_},
          take(int32_t(), 16 * finished_tiles * group_),
          take(uint8_t(), 0)};
}

void IntegerWinograd::multiply_panel(const Room& room, int64_t tiles, int64_t filter, int64_t column) const {
  const ByteMicroKernel& kernel = filters_->kernel();
  const int64_t panel = filter / kernel.tile.columns, row_bytes = 2 * filters_->depth();
  const int64_t fetched = filters_->panel_bytes() / tile_points;
  for (int64_t point = 0; point < tile_points; ++point) {
    if (point % 6 == 0)
      simd_->integer_tile_weights({point / 6, filters_->depth() / 2, filters_->panel(panel), room.weights});
    kernel.multiply({.rows = tiles,
                     .depth = row_bytes,
                     .left = {reinterpret_cast<const uint8_t*>(room.inputs.at(point).data), row_bytes},
                     .panel = reinterpret_cast<const int8_t*>(room.weights.at(point % 6).data),
                     .out = {room.sums.at(point, column).data, group_},
                     .prefetch = filters_->panel(panel + 1) + point * fetched,
                     .prefetch_bytes = fetched});
  }
}

void IntegerWinograd::finish_group(const Room& room, const WinogradTiles& tiles, int64_t filter,
                                   const IntegerEpilogue& epilogue) const {
  const int64_t filters = std::min(group_, size_.filters - filter), line_stride = 4 * finished_tiles * group_;
  TileCursor at(tiles);
  for (int64_t done = 0; done < tiles.count;) {
    const TileCursor first = at;
    const int64_t run = std::min({finished_tiles, tiles.count - done, ceil_div(at.width - at.x, 4)});
    simd_->integer_tile_outputs({run,
                                 filters,
                                 {room.sums.data + done * group_, group_},
                                 sum_stride_,
                                 {room.outputs, group_},
                                 line_stride});
    const Extent extent{std::min(4 * run, first.width - first.x), filters};
    for (int64_t line = 0; line < first.rows(); ++line)
      epilogue.apply(*simd_, first.corner() + line * first.width, filter, extent,
                     {room.outputs + line * line_stride, group_});
    for (const int64_t end = done + run; done < end; ++done) at.advance();
  }
}

void IntegerWinograd::run(const Parallel& parallel, ConstBytes in, IntegerEpilogue epilogue) const {
  epilogue.rescale.column_sums = filters_->column_sums();
  const int64_t blocks = ceil_div(tiles_, block_tiles_), width = filters_->kernel().tile.columns;
  const Levels& levels = epilogue.left;
  parallel.for_each(blocks * ceil_div(size_.filters, task_filters_), [&](int64_t task, std::byte* scratch) {
    const int64_t first_tile = task % blocks * block_tiles_, first = task / blocks * task_filters_;
    const int64_t last = std::min(first + task_filters_, size_.filters);
    const WinogradTiles tiles{size_.height, size_.width, first_tile,
                              std::min(block_tiles_, tiles_ - first_tile)};
    const Room room = divide(scratch);
    std::memset(room.padding, levels.unsigned_zero() ^ levels.sign_bit(), size_.channels);
    simd_->integer_tile_inputs({tiles,
                                size_.channels,
                                in,
                                room.padding,
                                levels.sign_bit(),
                                {room.inputs.data, filters_->depth()},
                                room.inputs.stride});
    for (int64_t filter = first; filter < last; filter += group_) {
      checkpoint(tiles.count * tile_points * size_.channels);
      for (int64_t column = 0; column < std::min(group_, last - filter); column += width)
        multiply_panel(room, tiles.count, filter + column, column);
      finish_group(room, tiles, filter, epilogue);
    }
  });
}

}  // namespace plait::kernels
