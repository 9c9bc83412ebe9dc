#include "support/mock_device.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/memory.hpp"
#include "base/rounding.hpp"
#include "ops/math/unary.hpp"

namespace plait::testing {
namespace {

/// Turns an address into a handle, and back.
std::byte* disguise(const Mock& mock, void* pointer) {
  const uintptr_t mask = mock.attributes.host_addressable ? 0 : uintptr_t{1} << 54;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<std::byte*>(reinterpret_cast<uintptr_t>(pointer) ^ mask);
}

std::byte* address_of(const Mock& mock, DevicePointer pointer) {
  return disguise(mock, pointer.handle) + pointer.offset;
}

struct MockBlock final : DeviceBlock {
  MockBlock(const Mock& mock, size_t bytes) : memory(bytes + mock.attributes.alignment) {
    const size_t skipped = -reinterpret_cast<uintptr_t>(memory.data()) % mock.attributes.alignment;
    handle = disguise(mock, memory.data() + skipped);
  }
  Memory memory;
};

struct MockStream final : Stream {
  explicit MockStream(Mock& mock) : mock(mock) { ++mock.streams; }

  void upload(DevicePointer to, const void* from, CopyRows rows) override {
    ++mock.uploads;
    copy(address_of(mock, to), rows.pitch, static_cast<const std::byte*>(from), rows.bytes, rows);
  }
  void download(void* to, DevicePointer from, CopyRows rows) override {
    ++mock.downloads;
    copy(static_cast<std::byte*>(to), rows.bytes, address_of(mock, from), rows.pitch, rows);
  }
  void copy(std::byte* to, size_t to_pitch, const std::byte* from, size_t from_pitch, CopyRows rows) {
    queue.emplace_back([=] {
      for (size_t i = 0; i < rows.count; ++i)
        std::memcpy(to + i * to_pitch, from + i * from_pitch, rows.bytes);
    });
  }
  std::unique_ptr<Event> record() override {
    struct Moment final : Event {
      Clock::time_point wait() override { return Clock::now(); }
    };
    return std::make_unique<Moment>();
  }
  void finish() override {
    ++mock.waits;
    for (const auto& work : std::exchange(queue, {})) work();
  }

  Mock& mock;
  std::vector<std::function<void()>> queue;
};

void copy_elements(std::byte* to, const Strides& to_strides, const std::byte* from, const Place& source) {
  const auto size = static_cast<int64_t>(size_of(source.type));
  for (int64_t i = 0; i < source.size(); ++i) {
    int64_t written = 0, read = 0, rest = i;
    for (size_t axis = source.rank(); axis-- > 0; rest /= source.shape[axis]) {
      written += rest % source.shape[axis] * to_strides[axis];
      read += rest % source.shape[axis] * source.strides[axis];
    }
    std::memcpy(to + written * size, from + read * size, size);
  }
}

/// With 16 bytes before the first element, each row padded to 16, and a spare row after each matrix.
Layout padded(DataType type, const Shape& shape) {
  const auto size = static_cast<int64_t>(size_of(type));
  Shape room = shape;
  if (!room.empty()) room.back() = round_up(room.back(), 16 / size);
  if (room.size() > 1) ++room[room.size() - 2];
  return {.strides = dense_strides(room), .start = 16, .bytes = 16 + element_count(room) * size};
}

class MockKernel final : public Kernel {
 public:
  MockKernel(Mock& mock, const Node& node) : mock_(mock), node_(node) {}

  bool lower(Lowering& lowering) const override {
    if (mock_.on_lower) mock_.on_lower(node_);
    std::vector<Place> places(node_.inputs.size());
    for (size_t i = 0; i < places.size(); ++i) {
      if (!lowering.has(i)) continue;
      const Fact& fact = *lowering.facts()[i];
      const bool staged = mock_.pads_rows && !node_.input(i)->is_constant();
      places[i] = staged ? lowering.input(i, padded(fact.type, *fact.concrete_shape())) : lowering.input(i);
    }
    std::vector<Layout> layouts;
    for (size_t i = 0; i < lowering.output_count(); ++i) {
      const DataType type = node_.output(i)->fact.type;
      const Shape shape = lowering.output_shape(i);
      Layout& layout = layouts.emplace_back(padded(type, shape));
      if (!mock_.pads_rows && shape.size() > 1)
        layout.strides = strides_in_order(shape, channels_last(shape.size()));
      lowering.alias(i, places.emplace_back(lowering.temporary(type, shape, layout)));
    }
    lowering.emit("mock", 0, [this, places, layouts](const Frame& frame) {
      if (mock_.on_launch) mock_.on_launch(node_);
      std::vector<std::byte*> data;
      data.reserve(places.size());
      for (const Place& place : places) data.push_back(address_of(mock_, frame.on_device(place.address)));
      static_cast<MockStream*>(frame.stream)->queue.emplace_back([this, places, layouts, data] {
        execute(places, layouts, data);
      });
    });
    return true;
  }

 private:
  void execute(const std::vector<Place>& places, const std::vector<Layout>& layouts,
               const std::vector<std::byte*>& data) const {
    if (mock_.on_execute) mock_.on_execute(node_);
    const size_t inputs = node_.inputs.size();
    std::vector<Tensor> tensors;
    std::vector<TensorView> views(places.size());
    for (size_t i = 0; i < places.size(); ++i) {
      if (!places[i].address) continue;
      views[i] = view_of(tensors.emplace_back(places[i].type, places[i].shape));
      if (i < inputs) {
        copy_elements(static_cast<std::byte*>(views[i].data), dense_strides(places[i].shape), data[i],
                      places[i]);
      }
    }
    const Arguments arguments{std::span(views).first(inputs), std::span(views).subspan(inputs)};
    node_.name == mock_.wrong_node ? Unary(Unary::Kind::cos).compute(arguments)
                                   : node_.op->compute(arguments);
    for (size_t i = inputs; i < places.size(); ++i) {
      const Layout& layout = layouts[i - inputs];
      std::byte* const start = data[i] - layout.start;
      require<DeviceError>(reinterpret_cast<uintptr_t>(start) % mock_.attributes.alignment == 0,
                           "misaligned");
      const int64_t overrun = node_.name == mock_.clumsy_node ? mock_.overrun : 0;
      std::memset(start, 0xFF, layout.bytes + mock_.attributes.tail_padding + std::max<int64_t>(overrun, 0));
      if (overrun < 0) start[overrun] = ~start[overrun];
      copy_elements(data[i], places[i].strides, static_cast<const std::byte*>(views[i].data),
                    {{}, places[i].type, places[i].shape, dense_strides(places[i].shape)});
    }
  }

  Mock& mock_;
  const Node& node_;
};

struct MockBackend final : Backend {
  MockBackend(Mock& mock, StartedDevice& started) : mock(mock), started(started) {}

  std::string_view name() const override { return mock.name; }
  StartedDevice* device() const override { return &started; }
  Claim claim(Mock::Chain chain) const override { return mock.claim(chain); }
  void rewrite(Graph& /*graph*/) const override {}
  std::unique_ptr<Kernel> compile(const Node& node) const override {
    return std::make_unique<MockKernel>(mock, node);
  }
  Copier copier() const override {
    return [&mock = mock](const Place& from, const Place& to) -> Step {
      return [&mock, from, to](const Frame& frame) {
        std::byte* const target = address_of(mock, frame.on_device(to.address));
        const std::byte* const source = address_of(mock, frame.on_device(from.address));
        static_cast<MockStream*>(frame.stream)->queue.emplace_back([=] {
          copy_elements(target, to.strides, source, from);
        });
      };
    };
  }

  Mock& mock;
  StartedDevice& started;
};

struct MockDriver final : Driver {
  explicit MockDriver(Mock& mock) : mock(mock) {}

  DeviceAttributes attributes() const override { return mock.attributes; }
  std::unique_ptr<DeviceBlock> allocate(size_t bytes) override {
    return std::make_unique<MockBlock>(mock, bytes);
  }
  std::unique_ptr<Stream> make_stream() override { return std::make_unique<MockStream>(mock); }
  std::shared_ptr<Backend> make_backend(StartedDevice& device, kernels::Precision /*precision*/) override {
    return std::make_unique<MockBackend>(mock, device);
  }

  Mock& mock;
};

}  // namespace

DeviceKind Mock::kind(int32_t type_id) {
  return {.name = name,
          .type_id = type_id,
          .describe = [] { return std::vector<std::string>{"a mock"}; },
          .start =
              [this](size_t index) {
                require<DeviceError>(index == 0, "there is only one mock");
                if (on_start) on_start();
                ++starts;
                return std::make_unique<MockDriver>(*this);
              }};
}

Mock& Mock::add(DeviceAttributes attributes) {
  static std::atomic<int32_t> count = 0;
  const int32_t number = count++;
  auto* mock = new Mock{.name = fmt::format("mock{}", number), .attributes = attributes};
  register_kind(mock->kind(70'000 + number));
  return *mock;
}

void Mock::takes(std::vector<std::string> operators) {
  claim = [operators = std::move(operators)](Chain chain) {
    const std::string_view op = chain[0]->op->name();
    if (std::find(operators.begin(), operators.end(), op) != operators.end()) return Claim{.count = 1};
    return Claim{.reason = fmt::format("no {} here", op)};
  };
}

}  // namespace plait::testing
