#include <gtest/gtest.h>

#include <algorithm>
#include <plait/plait.hpp>
#include <thread>

#include "clients.h"
#include "unit/api/chain.hpp"

namespace plait {
namespace {

Function constant(const Any& value) {
  return Function([value](const Call&) { return value; });
}

template <class E>
std::string message_of(const std::function<void()>& body) {
  try {
    body();
  } catch (const E& error) {
    return error.what();
  }
  return "nothing was thrown";
}

void on_threads(int count, const std::function<void(int)>& body) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int number = 0; number < count; ++number) threads.emplace_back(body, number);
}

TEST(Registry, ATakenNameIsOverriddenOnlyOnRequestAndOldHandlesStayValid) {
  register_function("test.answer", constant(1));
  const Function old = function("test.answer");
  EXPECT_THROW(register_function("test.answer", constant(2)), InputError);
  register_function("test.answer", constant(3), true);
  EXPECT_EQ(function("test.answer")().as<int64_t>(), 3);
  unregister("test.answer");
  EXPECT_EQ(old().as<int64_t>(), 1);
  EXPECT_THROW(function("test.answer"), InputError);
  EXPECT_THROW(unregister("test.answer"), InputError);
}

TEST(Registry, WrongNamesAndArgumentsAreRefused) {
  EXPECT_THROW(register_function("", constant(1)), InputError);
  EXPECT_THROW(register_function("a::b", constant(1)), InputError);
  EXPECT_THROW(register_function({"a\0b", 3}, constant(1)), InputError);
  EXPECT_THROW(Function(Function::Body{})(), InputError);
  EXPECT_THROW(Any(UINT64_MAX).kind(), InputError);
  EXPECT_THROW(constant(1)(Keyword{"a", 1}, Keyword{"a", 2}), InputError);
  EXPECT_EQ(message_of<InputError>([] { Any("1").as<Tensor>(); }), "a value is a string; expected a tensor");
  EXPECT_EQ(message_of<InputError>([] { Call()["b"]; }), "the call lacks the keyword argument 'b'");
  EXPECT_THROW(Call()[0], InputError);
}

TEST(Registry, ADestructorMayUseIt) {
  int dropped = 0;
  const auto watched = [&] {
    const std::shared_ptr<void> watch(nullptr, [&](void*) {
      functions();
      ++dropped;
    });
    return Function([watch](const Call&) { return Any(); });
  };
  register_function("test.watched", watched());
  EXPECT_THROW(register_function("test.watched", watched()), InputError);
  register_function("test.watched", watched(), true);
  unregister("test.watched");
  EXPECT_EQ(dropped, 3);
}

TEST(Registry, ThreadsRegisterCallListAndRemoveAtOnce) {
  ASSERT_EQ(register_c_client(), PLAIT_OK);
  register_function("test.shared", constant(0));
  on_threads(6, [](int number) {
    const std::string own = "test.thread" + std::to_string(number);
    for (int i = 0; i < 200; ++i) {
      register_function(own, constant(i));
      register_function("test.shared", constant(number), true);
      EXPECT_EQ(function("c.apply")(own).as<int64_t>(), i);
      EXPECT_LT(function("c.apply")("test.shared").as<int64_t>(), 6);
      const auto names = functions();
      EXPECT_EQ(std::count(names.begin(), names.end(), own), 1);
      unregister(own);
    }
  });
  unregister("test.shared");
}

class Client : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    ASSERT_EQ(register_c_client(), PLAIT_OK);
    register_cpp_client();
  }
  static Function own(const char* name) { return function(GetParam() + std::string(name)); }
};
INSTANTIATE_TEST_SUITE_P(Languages, Client, testing::Values("c.", "cpp."));

TEST_P(Client, EveryKindArrivesAndReturns) {
  const Any values =
      Any::List{Any(), true, INT64_MIN, 0.5F, "é", Any::Bytes(3), test::row(), Any::List{}, constant(7)};
  const Any back = own("echo")(values);
  EXPECT_EQ(own("describe")(back).as<std::string>(),
            "[none, bool 1, integer -9223372036854775808, real 0.500000, string é, bytes 3, tensor 1, [], "
            "function]");
  EXPECT_EQ(back.as<Any::List>()[6].as<Tensor>().data(), test::row().data());
  EXPECT_EQ(back.as<Any::List>()[8].as<Function>()().as<int64_t>(), 7);
}

TEST_P(Client, KeywordsPassThrough) {
  const Function subtract([](const Call& call) { return call[0].number() - call["b"].number(); });
  EXPECT_EQ(own("apply")(subtract, 5, Keyword{"b", 1.5}).as<double>(), 3.5);
}

TEST_P(Client, AnExceptionPassesThroughWithItsOwnClass) {
  struct Special : std::runtime_error {
    using std::runtime_error::runtime_error;
  };
  const Function thrower([](const Call&) -> Any { throw Special("special"); });
  EXPECT_EQ(message_of<Special>([&] { own("apply")(own("apply"), thrower); }), "special");
  EXPECT_EQ(message_of<DeviceError>([] { own("fail")(int{PLAIT_DEVICE_ERROR}, "gone"); }), "gone");
}

TEST(CFunctions, AFailureWithoutAMessageIsNotGivenAnOlderOne) {
  ASSERT_EQ(register_c_client(), PLAIT_OK);
  plait_fail(PLAIT_TIMEOUT, "long ago");
  EXPECT_EQ(message_of<Timeout>([] { function("c.fail")(int{PLAIT_TIMEOUT}); }),
            "a function failed with status 7");
}

TEST(CFunctions, MalformedValuesAreRefused) {
  ASSERT_EQ(register_c_client(), PLAIT_OK);
  plait_function* echo = nullptr;
  ASSERT_EQ(plait_function_find("c.echo", &echo), PLAIT_OK);
  const auto status_for = [&](const plait_any& value) {
    const plait_call call{&value, 1};
    plait_result* result = nullptr;
    return plait_function_call(echo, &call, &result);
  };
  for (const int kind : {PLAIT_ANY_STRING, PLAIT_ANY_TENSOR, PLAIT_ANY_LIST, PLAIT_ANY_FUNCTION})
    EXPECT_EQ(status_for({.kind = kind, .size = 1}), PLAIT_INPUT_ERROR);
  EXPECT_EQ(status_for({.kind = 99}), PLAIT_INPUT_ERROR);
  plait_any cycle{.kind = PLAIT_ANY_LIST, .size = 1};
  cycle.items = &cycle;
  EXPECT_EQ(status_for(cycle), PLAIT_LIMIT_ERROR);
  plait_function_release(echo);
}

TEST(CFunctions, AContextIsReleasedOnceByItsLastUser) {
  int released = 0;
  const auto release = [](void* count) { ++*static_cast<int*>(count); };
  const auto nothing = [](void*, const plait_call*, plait_result*) { return PLAIT_OK; };
  plait_function* made = nullptr;
  EXPECT_EQ(plait_function_create(nullptr, &released, release, &made), PLAIT_INPUT_ERROR);
  EXPECT_EQ(released, 1);
  ASSERT_EQ(plait_function_create(nothing, &released, release, &made), PLAIT_OK);
  ASSERT_EQ(plait_register("a.first", made, 0), PLAIT_OK);
  plait_function_release(made);
  EXPECT_TRUE(function("a.first")().is_none());

  plait_table* names = nullptr;
  ASSERT_EQ(plait_functions(&names), PLAIT_OK);
  EXPECT_STREQ(plait_table_cell(names, 0, 0), "a.first");
  plait_table_release(names);
  EXPECT_EQ(released, 1);
  EXPECT_EQ(plait_unregister("a.first"), PLAIT_OK);
  EXPECT_EQ(released, 2);
}

// "Neg", then the operator "Repeat" of that domain, then "Relu".
Model load_repeating(const std::string& domain, const LoadOptions& options = {}) {
  std::string bytes;
  protozero::pbf_writer model(bytes);
  model.add_int64(1, 10);
  protozero::pbf_writer(model, 8).add_int64(2, 20);
  {
    protozero::pbf_writer graph(model, 7);
    const char* const names[] = {"x", "a", "b", "y"};
    const char* const operators[] = {"Neg", "Repeat", "Relu"};
    for (size_t i = 0; i < 3; ++i) {
      protozero::pbf_writer node(graph, 1);
      node.add_string(1, names[i]);
      node.add_string(2, names[i + 1]);
      node.add_string(4, operators[i]);
      if (i == 1) node.add_string(7, domain);
    }
    test::declare(graph, 11, "x");
    test::declare(graph, 12, "y");
  }
  return load(std::as_bytes(std::span(bytes)), options);
}

TEST(CustomOps, ServeManyThreadsAndShapesAfterTheyAreRemoved) {
  for (const std::string domain : {"c", "cpp"}) {
    ASSERT_EQ(register_c_client(), PLAIT_OK);
    register_cpp_client();
    const Model models[] = {load_repeating(domain), load_repeating(domain, {.optimize = false})};
    unregister(domain + "::Repeat");
    EXPECT_THROW(load_repeating(domain), UnsupportedError);
    on_threads(4, [&](int number) {
      for (int64_t rows = 0; rows < 6; ++rows) {
        const Tensor x(DataType::float32, {rows, 4});
        std::vector<float> expected(8 * rows);
        for (size_t i = 0; i < x.size(); ++i) {
          x.values<float>()[i] = 5.0F - static_cast<float>(i);
          expected[i] = expected[i + x.size()] = i > 5 ? static_cast<float>(i - 5) : 0;
        }
        const Model& model = models[number % 2];
        EXPECT_EQ(test::floats(model.run({{"x", x}})[0]), expected);
        EXPECT_EQ(test::floats(model.run_async({{"x", x}}).get()[0]), expected);
      }
    });
  }
}

TEST(CustomOps, MayKeepAndChangeTheirInputs) {
  std::vector<Tensor> kept;
  register_op("", "Keep", Function([&](const Call& call) {
                kept.push_back(call[0].as<Tensor>());
                kept.back().values<float>()[0] = 9;
                return call[0];
              }));
  EXPECT_EQ(test::floats(test::load_chain({"Keep", "Neg", "Keep", "Neg"}).run({{"x", test::row()}})[0]),
            (std::vector<float>{-9, -2, 3, -4}));
  unregister("ai.onnx::Keep");
  ASSERT_EQ(kept.size(), 2);
  EXPECT_EQ(test::floats(kept[1]), (std::vector<float>{9, 2, -3, 4}));
}

TEST(CustomOps, AResultThatContradictsTheRuleIsNeverCopied) {
  register_op("", "Large", constant(Tensor(DataType::float32, {100, 4})));
  const Model model = test::load_chain({"Large"});
  unregister("ai.onnx::Large");
  EXPECT_EQ(message_of<Error>([&] {
              model.run({{"x", test::row()}});
            }),
            "node 'n0' (Large): its function returned float32[100, 4] for output 0, but its rule gives "
            "float32[1, 4]");
}

}  // namespace
}  // namespace plait
