// Partitions, their copies and their overlap; falling back; failures and the guard.
#include <future>
#include <latch>
#include <plait/engine.hpp>
#include <set>
#include <thread>

#include "base/thread_registry.hpp"
#include "plan/placement/grouping.hpp"
#include "support/offloading.hpp"

namespace plait::testing {
namespace {

using Policy = FallBack::Policy;

/// Such as "mock: Relu Add | cpu: Sin".
std::string layout_of(const Pipeline& pipeline) {
  std::string text;
  for (const Stage& stage : pipeline.stages()) {
    text += fmt::format("{}{}:", text.empty() ? "" : " | ", stage.device().substr(0, 4));
    for (const Node& node : stage.program().graph().nodes()) text += fmt::format(" {}", node.op->name());
  }
  return text;
}

template <class Kind>
std::string message_of(const std::function<void()>& call) {
  try {
    call();
  } catch (const Kind& error) {
    return error.what();
  }
  return "nothing was thrown";
}

#define EXPECT_HAS(text, part) EXPECT_PRED_FORMAT2(::testing::IsSubstring, part, text)

class Offload : public ::testing::Test {
 protected:
  Value* chain(Value* from, std::initializer_list<const char*> operators) {
    for (const char* op : operators) from = net.op(op, {from});
    return from;
  }
  void expect_right(const Pipeline& pipeline) { expect_as_on_cpu(pipeline, net.graph, net.inputs); }
  std::string guarded_failure() {
    setenv("PLAIT_GUARD", "1", 1);
    const Pipeline pipeline = offload(net.graph, {&mock});
    unsetenv("PLAIT_GUARD");
    return message_of<DeviceError>([&] { expect_right(pipeline); });
  }

  Mock& mock = Mock::add();
  Network net;
  Value* x = net.input(net.tensor({2, 3, 5}), Dims{Dim::unknown(), 3, 5});
};

TEST(Grouping, MergesExactlyWhereNoCycleResults) {
  for_seeds(300, [](Network& net) {
    const int64_t count = net.between(2, 14);
    Grouping grouping(count);
    std::vector<std::pair<size_t, size_t>> edges;
    for (int64_t edge = 0; edge < 2 * count; ++edge) {
      const int64_t to = net.between(1, count - 1);
      grouping.connect(edges.emplace_back(net.between(0, to - 1), to).first, to);
    }
    for (int64_t attempt = 0; attempt < count; ++attempt) {
      const auto [from, to] = edges[net.between(0, std::ssize(edges) - 1)];
      const size_t start = grouping.group_of(from), end = grouping.group_of(to);
      std::set<size_t> reached;  // without taking an edge straight from one to the other
      for (int64_t round = 0; round < count; ++round) {
        for (const auto& edge : edges) {
          const size_t a = grouping.group_of(edge.first), b = grouping.group_of(edge.second);
          if (a != b && (a == start ? b != end : reached.contains(a))) reached.insert(b);
        }
      }
      ASSERT_EQ(grouping.merge(from, to), start != end && !reached.contains(end));
      const std::vector<size_t> order = grouping.in_order();
      const auto position = [&](size_t v) {
        return std::find(order.begin(), order.end(), grouping.group_of(v));
      };
      for (const auto& edge : edges) ASSERT_LE(position(edge.first), position(edge.second));
    }
  });
}

TEST_F(Offload, CopiesOnlyAtTheBordersAndWaitsOnce) {
  mock.pads_rows = false;
  net.output(net.op("Add", {chain(x, {"Relu", "Neg"}), net.constant({5}, 1, 2)}));
  net.output(chain(x, {"Exp"}));
  const Pipeline pipeline = offload(net.graph, {&mock}, Policy::forbid);
  EXPECT_EQ(mock.uploads, 1);  // the weights
  for (int run = 1; run <= 2; ++run) {
    expect_right(pipeline);
    EXPECT_EQ(mock.uploads, 1 + run);
    EXPECT_EQ(mock.downloads, 2 * run);
    EXPECT_EQ(mock.waits, 1 + run);
  }
  EXPECT_EQ(mock.streams, 1);
  EXPECT_EQ(pipeline.warning(), "");
}

TEST_F(Offload, MergesNeighboursButMakesNoCycle) {
  mock.takes({"Relu", "Neg", "Add"});
  Value* fork = chain(x, {"Relu", "Neg"});
  net.output(chain(net.op("Add", {fork, chain(fork, {"Sin", "Cos"})}), {"Relu"}));
  const Pipeline pipeline = offload(net.graph, {&mock});
  EXPECT_EQ(layout_of(pipeline), "mock: Relu Neg | cpu: Sin Cos | mock: Add Relu");
  expect_right(pipeline);
}

TEST_F(Offload, FollowsTheOrderOfPreferenceAndGivesEachReason) {
  Mock& other = Mock::add();
  mock.takes({"Relu"});
  other.takes({"Relu", "Neg"});
  net.output(chain(x, {"Relu", "Neg", "Sin"}));
  const Pipeline pipeline = offload(net.graph, {&mock, &other});
  const std::vector<Placement> placed = pipeline.placement();
  ASSERT_EQ(placed.size(), 3);
  EXPECT_EQ(placed[0].device + placed[0].reason, mock.name);
  EXPECT_EQ(placed[1].device + placed[1].reason, other.name);
  EXPECT_EQ(placed[2].device, "cpu");
  EXPECT_EQ(placed[2].reason, mock.name + ": no Sin here; " + other.name + ": no Sin here");
  EXPECT_HAS(pipeline.warning(), "1 of 3 nodes are left to the CPU, node 'Sin2' (Sin)");
  expect_right(pipeline);

  EXPECT_EQ(offload(net.graph, {&other, &mock}).placement()[0].device, other.name);
  EXPECT_EQ(offload(net.graph, {&mock}, Policy::allow).warning(), "");
  EXPECT_HAS(message_of<DeviceError>([&] { offload(net.graph, {&other}, Policy::forbid); }), "no Sin here");
}

TEST_F(Offload, TakesAPatternOnlyWhereNothingElseReadsInsideIt) {
  mock.claim = [](Mock::Chain nodes) {
    const bool matches = nodes.size() > 1 && nodes[0]->op->name() == "Neg" && nodes[1]->op->name() == "Exp";
    return Claim{matches ? 2U : 0U, "only Neg then Exp"};
  };
  Value* shared = chain(x, {"Neg", "Exp", "Neg"});
  net.output(chain(shared, {"Exp"}));
  net.output(shared);
  const Pipeline pipeline = offload(net.graph, {&mock});
  EXPECT_EQ(layout_of(pipeline), "mock: Neg Exp | cpu: Neg Exp");
  expect_right(pipeline);
}

TEST_F(Offload, ShapeArithmeticIsNoFallBack) {
  mock.takes({"Relu", "Reshape", "Gather"});
  Value* relu = chain(x, {"Relu"});
  Value* sizes = net.op("Shape", {relu});
  Value* batch = net.op("Gather", {sizes, net.list({0})});
  Value* flat = net.op("Reshape", {relu, net.concat({batch, net.list({15})}, 0)});
  Value* zeros = net.op("Expand", {net.list({0}), batch});
  net.output(net.op("Gather", {flat, zeros}));
  net.output(sizes);
  const Pipeline pipeline = offload(net.graph, {&mock}, Policy::forbid);
  EXPECT_EQ(pipeline.stages().size(), 2);
  for (const int64_t samples : {2, 100, 0})
    expect_as_on_cpu(pipeline, net.graph, {net.tensor({samples, 3, 5})});
}

TEST_F(Offload, IndependentPartitionsOverlapOnTheirLanes) {
  mock.takes({"Relu", "Neg"});
  std::latch both(2);
  mock.on_execute = [&](const Node& /*node*/) { both.arrive_and_wait(); };
  mock.on_launch = [&](const Node& /*node*/) { EXPECT_EQ(this_thread_info().name, mock.name + "0-launch"); };
  net.output(net.op("Add", {chain(x, {"Relu"}), chain(x, {"Neg"})}));
  expect_right(offload(net.graph, {&mock}));
}

TEST_F(Offload, LeavesApartWhatTheCpuCanDoMeanwhile) {
  mock.takes({"Relu"});
  net.output(net.op("Add", {chain(x, {"Cos", "Relu"}), chain(x, {"Sin"})}));
  EXPECT_EQ(layout_of(offload(net.graph, {&mock})), "cpu: Cos | cpu: Sin | mock: Relu | cpu: Add");
}

TEST_F(Offload, ARefusalFallsBackForThoseShapesOnly) {
  int refusals = 0;
  net.output(net.op("Add", {chain(x, {"Relu"}), net.constant({5}, 1, 2)}));
  const Pipeline pipeline = offload(net.graph, {&mock}), strict = offload(net.graph, {&mock}, Policy::forbid);
  expect_right(pipeline);
  mock.on_lower = [&](const Node& /*node*/) { fail<Refused>("too wide, {}", ++refusals); };
  const Tensors wide{net.tensor({9, 3, 5})};
  ::testing::internal::CaptureStderr();
  for (int run = 0; run < 2; ++run) expect_as_on_cpu(pipeline, net.graph, wide);
  const std::string warnings = ::testing::internal::GetCapturedStderr();
  EXPECT_HAS(warnings, "too wide, 1");
  EXPECT_EQ(std::count(warnings.begin(), warnings.end(), '\n'), 1);
  EXPECT_EQ(pipeline.placement()[0].device + pipeline.placement()[0].reason,
            "cpu" + mock.name + ": too wide, 1");
  expect_right(pipeline);
  EXPECT_EQ(pipeline.placement()[0].device, mock.name);
  EXPECT_HAS(message_of<DeviceError>([&] { run(strict, wide); }), "too wide, 2");
}

TEST_F(Offload, AFailureReachesOnlyItsCallerAndTheModelGoesOn) {
  mock.takes({"Relu", "Neg"});
  net.output(net.op("Add", {chain(x, {"Relu"}), chain(x, {"Neg"})}));
  const Pipeline pipeline = offload(net.graph, {&mock});
  for (Mock::Hook* hook : {&mock.on_launch, &mock.on_execute}) {
    *hook = [](const Node& /*node*/) { fail<DeviceError>("on fire"); };
    EXPECT_HAS(message_of<DeviceError>([&] { run(pipeline, net.inputs); }), "on fire");
    *hook = nullptr;
    engine::wait_all();
    expect_right(pipeline);
  }
}

TEST_F(Offload, StopsBetweenLaunches) {
  mock.takes({"Relu"});
  Value* last = x;
  for (int i = 0; i < 2000; ++i) last = chain(last, {"Relu"});
  net.output(chain(last, {"Sin"}));
  const Pipeline pipeline = offload(net.graph, {&mock});
  std::atomic<bool> cancelled = false;
  int launches = 0;
  mock.on_launch = [&](const Node& /*node*/) {
    ++launches;
    cancelled = true;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  };
  EXPECT_THROW(run(pipeline, net.inputs, {.stop = {.cancelled = &cancelled}}), Cancelled);
  EXPECT_LT(launches, 2000);
  mock.on_launch = nullptr;
  expect_right(pipeline);
}

TEST_F(Offload, ServesMoreQueuedRunsThanTasksMayWait) {
  mock.takes({"Relu"});
  mock.on_launch = [](const Node& /*node*/) { std::this_thread::sleep_for(std::chrono::microseconds(300)); };
  for (const char* op : {"Relu", "Sin"}) {
    net.output(chain(x, {op}));
    const Pipeline pipeline = offload(net.graph, {&mock});
    for (int i = 0; i < 600; ++i) engine::push([&] { expect_right(pipeline); }, {.lane = "cpu-launch"});
    engine::wait_all();
  }
  EXPECT_LT(mock.streams, 100);
}

TEST_F(Offload, NumbersTheStepsOfAllDevicesThrough) {
  mock.takes({"Relu"});
  mock.pads_rows = false;
  net.output(chain(net.op("Flatten", {x}), {"Relu", "Sin"}));
  struct : RunObserver {
    void stepped(const StepInfo& step, Clock::time_point /*start*/, Clock::time_point /*end*/) override {
      if (step.kernel != "copy") seen += fmt::format("{} {}, ", step.node->op->name(), step.device);
      EXPECT_EQ(step.id, count++);
    }
    std::string seen;
    size_t count = 0;
  } observer;
  run(offload(net.graph, {&mock}), net.inputs, {.observer = &observer});
  EXPECT_EQ(observer.seen, "Flatten cpu, Relu " + mock.name + ", Sin cpu, ");
}

TEST_F(Offload, TheGuardNamesTheNodeThatOverran) {
  net.output(chain(x, {"Relu", "Neg", "Exp"}));
  for (const bool host_addressable : {false, true}) {
    Mock& device = Mock::add({.alignment = 128, .tail_padding = 4, .host_addressable = host_addressable});
    mock.name = device.name;
    EXPECT_EQ(guarded_failure(), "nothing was thrown");
    device.clumsy_node = "Neg1";
    device.overrun = 12;
    EXPECT_HAS(guarded_failure(), "node 'Neg1' (Neg) wrote 12 bytes past the end of its buffer");
    device.overrun = -7;
    EXPECT_HAS(guarded_failure(), "node 'Neg1' (Neg) wrote 7 bytes before the start of its buffer");
  }
}

}  // namespace
}  // namespace plait::testing
