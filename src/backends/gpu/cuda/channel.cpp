#include "backends/gpu/cuda/channel.hpp"

#include <cstring>
#include <limits>

#include "backends/gpu/cuda/launcher.hpp"
#include "backends/gpu/cuda/module.hpp"
#include "backends/gpu/cuda/staging.hpp"

namespace plait::gpu::cuda {
namespace {

/// It does not wait for the default stream, on which the program's other libraries may work.
constexpr unsigned non_blocking = 1;
/// About 100 microseconds of staging, beside which a call to the driver costs little.
constexpr size_t piece_bytes = size_t{1} << 20;
/// The driver refuses rows that lie further apart.
constexpr size_t most_pitch = std::numeric_limits<int>::max();

CopySide device_side(DevicePointer at, size_t pitch) {
  return {.type = CopySide::on_device,
          .device = reinterpret_cast<Address>(at.handle) + at.offset,
          .pitch = pitch};
}

CopySide host_side(std::byte* at, CopyRows rows) {
  return {.type = CopySide::on_host, .host = at, .pitch = rows.bytes};
}

class StreamEvent final : public Mark {
 public:
  /// The context is current.
  StreamEvent(ContextHandle context, StreamHandle stream, Staging& staging)
      : context_(context),
        event_(PLAIT_CU_MAKE(context, cuEventCreate, 0U)),
        staging_(staging),
        copies_(staging.copies()) {
    PLAIT_CU(cuEventRecord, event_.get(), stream);
  }

  void wait() override {
    const Current current(context_);
    PLAIT_CU(cuEventSynchronize, event_.get());
    staging_.deliver(copies_);
  }

  bool is_pending() override {
    const Current current(context_);
    const Result result = api().cuEventQuery(event_.get());
    if (result != not_ready) check(result, "cuEventQuery");
    return result == not_ready;
  }

  std::chrono::nanoseconds since(Mark& origin) override {
    wait();
    const Current current(context_);
    float milliseconds = 0;
    PLAIT_CU(cuEventElapsedTime, &milliseconds, static_cast<StreamEvent&>(origin).event_.get(), event_.get());
    return std::chrono::round<std::chrono::nanoseconds>(
        std::chrono::duration<double, std::milli>(milliseconds));
  }

 private:
  ContextHandle context_;
  Owned<EventHandle> event_;
  Staging& staging_;
  uint64_t copies_;
};

class CudaStream final : public Channel {
 public:
  /// The context is current.
  explicit CudaStream(ContextHandle context)
      : context_(context),
        stream_(PLAIT_CU_MAKE(context, cuStreamCreate, non_blocking)),
        staging_(context, stream_.get()),
        launcher_(context, stream_.get()) {}

  // The driver does not promise to wait for queued work before it frees the memory that this uses.
  ~CudaStream() override {
    try {
      CudaStream::finish();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a stream that has failed runs nothing
    }
  }

  void write(DevicePointer to, const std::byte* from, CopyRows rows) override {
    const Current current(context_);
    std::byte* staged = stage(rows, nullptr);
    // The card fetches each piece while the host stages the next.
    const size_t piece = rows.count == 1 ? piece_bytes : rows.bytes;
    for (size_t done = 0; done < rows.bytes; done += piece) {
      const CopyRows part{rows.count, std::min(piece, rows.bytes - done), rows.pitch};
      std::memcpy(staged + done, from + done, part.count * part.bytes);
      copy_rows(device_side({to.handle, to.offset + done}, rows.pitch), host_side(staged + done, part), part);
    }
  }

  void read(std::byte* to, DevicePointer from, CopyRows rows) override {
    const Current current(context_);
    copy_rows(host_side(stage(rows, to), rows), device_side(from, rows.pitch), rows);
  }

  void copy(DevicePointer to, DevicePointer from, CopyRows rows) override {
    const Current current(context_);
    launcher_.send();
    copy_rows(device_side(to, rows.bytes), device_side(from, rows.pitch), rows);
  }

  void follow(void* foreign) override {
    constexpr unsigned without_timing = 2;
    const Current current(context_);
    const auto event = PLAIT_CU_MAKE(context_, cuEventCreate, without_timing);
    PLAIT_CU(cuEventRecord, event.get(), static_cast<StreamHandle>(foreign));
    PLAIT_CU(cuStreamWaitEvent, stream_.get(), event.get(), 0);
  }

  void launch(const Code& code, Grid grid, std::span<const std::string_view> arguments) override {
    launcher_.add(static_cast<const Module&>(code).function(), grid, arguments);
  }

  std::unique_ptr<Mark> mark() override {
    const Current current(context_);
    launcher_.send();
    return std::make_unique<StreamEvent>(context_, stream_.get(), staging_);
  }

  void flush() override {
    if (launcher_.is_empty()) return;
    const Current current(context_);
    launcher_.send();
  }

  void finish() override {
    launcher_.drop();
    staging_.drop();
    const Current current(context_);
    PLAIT_CU(cuStreamSynchronize, stream_.get());
  }

 private:
  std::byte* stage(CopyRows rows, std::byte* destination) {
    launcher_.send();
    return staging_.take(rows.count * rows.bytes, destination);
  }

  void copy_rows(const CopySide& to, const CopySide& from, CopyRows rows) {
    if (rows.count > 1 && rows.pitch <= most_pitch) {
      const RowsCopy all{from, to, rows.bytes, rows.count};
      return PLAIT_CU(cuMemcpy2DAsync, &all, stream_.get());
    }
    for (size_t row = 0; row < rows.count; ++row) {
      const Address target = to.device + row * to.pitch, source = from.device + row * from.pitch;
      if (from.type == CopySide::on_host) {
        PLAIT_CU(cuMemcpyHtoDAsync, target, from.host + row * from.pitch, rows.bytes, stream_.get());
      } else if (to.type == CopySide::on_host) {
        PLAIT_CU(cuMemcpyDtoHAsync, to.host + row * to.pitch, source, rows.bytes, stream_.get());
      } else {
        PLAIT_CU(cuMemcpyDtoDAsync, target, source, rows.bytes, stream_.get());
      }
    }
  }

  ContextHandle context_;
  Owned<StreamHandle> stream_;
  Staging staging_;
  Launcher launcher_;
};

}  // namespace

std::unique_ptr<Channel> open_channel(ContextHandle context) {
  const Current current(context);
  return std::make_unique<CudaStream>(context);
}

}  // namespace plait::gpu::cuda
