// Devices in a forked child, and a guard page that ends its process.
#include "support/offloading.hpp"

namespace plait::testing {
namespace {

struct DeviceInChild : ::testing::Test {
  DeviceInChild() { net.output(net.op("Sin", {net.op("Relu", {net.input({3, 5})})})); }
  Network net;
};

TEST_F(DeviceInChild, IsAnErrorIfTheParentUsedItAndWorksIfNot) {
  Mock &used = Mock::add(), &unused = Mock::add();
  unused.takes({"Relu"});
  const Pipeline pipeline = offload(net.graph, {&used});
  expect_as_on_cpu(pipeline, net.graph, net.inputs);
  const auto child = [&] {
    EXPECT_THROW(run(pipeline, net.inputs), DeviceError);
    EXPECT_THROW(use_device(used.name), DeviceError);
    expect_as_on_cpu(offload(net.graph, {&unused}), net.graph, net.inputs);
    _exit(HasFailure() || used.waits != 1 ? 1 : 0);
  };
  EXPECT_EXIT(child(), ::testing::ExitedWithCode(0), "");
  expect_as_on_cpu(pipeline, net.graph, net.inputs);
}

TEST_F(DeviceInChild, AGuardPageNamesTheNodeThatTouchedIt) {
  Mock& mock = Mock::add({.host_addressable = true});
  mock.clumsy_node = "Relu0";
  mock.overrun = -1025;
  const auto child = [&] {
    setenv("PLAIT_GUARD", "1", 1);
    run(offload(net.graph, {&mock}), net.inputs);
  };
  EXPECT_DEATH(child(), "node 'Relu0' \\(Relu\\) touched a guard page");
}

}  // namespace
}  // namespace plait::testing
