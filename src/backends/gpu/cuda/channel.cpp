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
/// The driver refuses rows that lie further apart.
constexpr size_t most_pitch = std::numeric_limits<int>::max();

Address address_of(DevicePointer pointer) {
  return reinterpret_cast<Address>(pointer.handle) + pointer.offset;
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
    std::memcpy(staged, from, rows.count * rows.bytes);
    copy(staged, address_of(to), rows, /*is_upload=*/true);
  }

  void read(std::byte* to, DevicePointer from, CopyRows rows) override {
    const Current current(context_);
    copy(stage(rows, to), address_of(from), rows, /*is_upload=*/false);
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

  void copy(std::byte* host, Address device, CopyRows rows, bool is_upload) {
    if (rows.count > 1 && rows.pitch <= most_pitch) {
      const CopySide near{.type = CopySide::on_host, .host = host, .pitch = rows.bytes};
      const CopySide far{.type = CopySide::on_device, .device = device, .pitch = rows.pitch};
      const RowsCopy all{is_upload ? near : far, is_upload ? far : near, rows.bytes, rows.count};
      return PLAIT_CU(cuMemcpy2DAsync, &all, stream_.get());
    }
    for (size_t row = 0; row < rows.count; ++row, host += rows.bytes, device += rows.pitch) {
      if (is_upload) {
        PLAIT_CU(cuMemcpyHtoDAsync, device, host, rows.bytes, stream_.get());
      } else {
        PLAIT_CU(cuMemcpyDtoHAsync, host, device, rows.bytes, stream_.get());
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
