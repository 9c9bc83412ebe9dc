// Sequences, optionals, strings, maps and a body, through the C++ and C interfaces.
#include <gtest/gtest.h>
#include <plait/plait.h>

#include "unit/api/chain.hpp"

namespace plait::test {
namespace {

using protozero::pbf_writer;

std::string field(uint32_t number, const std::string& content) {
  std::string bytes;
  pbf_writer(bytes).add_string(number, content);
  return bytes;
}

std::string integer(uint32_t number, int64_t value) {
  std::string bytes;
  pbf_writer(bytes).add_int64(number, value);
  return bytes;
}

std::string node(const std::string& op, const std::string& input, const std::string& output,
                 const std::string& body = {}) {
  const std::string attribute = body.empty() ? "" : field(5, field(1, "body") + field(6, body));
  return field(1, field(1, input) + field(2, output) + field(4, op) + attribute);
}

std::string input(const std::string& name, const std::string& type = {}) {
  return field(11, field(1, name) + field(2, type));
}

std::string output(const std::string& name) { return field(12, field(1, name)); }

/// Takes the sequence "s" and the optional "o". Gives "t", whose items are the running sums of the rows of
/// each item of "s", and "o" again as "p".
std::string model_bytes() {
  const std::string tensor = field(1, integer(1, PLAIT_FLOAT32));
  const std::string step = field(1, field(1, "sum") + field(1, "row") + field(2, "next") + field(4, "Add")) +
                           input("sum") + input("row") + output("next") + output("next");
  const std::string scan = field(1, "zeros") + field(1, "item") + field(2, "total") + field(2, "sums") +
                           field(4, "Scan") + field(5, field(1, "body") + field(6, step)) +
                           field(5, field(1, "num_scan_inputs") + integer(3, 1));
  const std::string zeros =
      integer(1, 4) + integer(2, PLAIT_FLOAT32) + field(8, "zeros") + field(9, std::string(16, 0));
  const std::string each = field(1, scan) + input("item") + output("sums");
  const std::string graph = node("SequenceMap", "s", "t", each) + node("Identity", "o", "p") +
                            field(5, zeros) + input("s", field(4, field(1, tensor))) +
                            input("o", field(9, field(1, tensor))) + output("t") + output("p");
  return integer(1, 10) + field(7, graph) + field(8, integer(2, 20));
}

TEST(Sequence, GoesInAndComesOutAsATensorWithItems) {
  const std::string bytes = model_bytes();
  const Model model = load(std::as_bytes(std::span(bytes)), {.memory_limit = 1 << 20});
  EXPECT_EQ(to_string(model.inputs()[0]), "sequence(float32[...])");
  EXPECT_EQ(to_string(model.outputs()[1]), "optional(float32[...])");

  const Tensor ones(DataType::float32, {2, 4});
  std::fill_n(ones.values<float>().begin(), ones.size(), 1.0F);
  const Tensor items = Tensor::sequence(DataType::float32, {row(), ones, Tensor(DataType::float32, {0, 4})});
  const Outputs outputs = model.run_async({{"s", items}, {"o", {}}}).get();
  ASSERT_EQ(outputs["t"].items().size(), 3);
  EXPECT_EQ(floats(outputs["t"].items()[0]), floats(row()));
  EXPECT_EQ(floats(outputs["t"].items()[1]), (std::vector<float>{1, 1, 1, 1, 2, 2, 2, 2}));
  EXPECT_EQ(outputs["t"].items()[2].shape()[1], 4);
  EXPECT_FALSE(outputs["p"]);

  EXPECT_THROW(outputs["t"].values<float>(), InputError);
  EXPECT_THROW(model.run({{"s", ones}, {"o", {}}}), InputError);
  EXPECT_THROW(model.run({{"s", items}, {"o", items}}), InputError);
  EXPECT_THROW(Tensor::sequence(DataType::int64, {ones}), InputError);
  EXPECT_THROW(Tensor::sequence(DataType::float32, {items}), InputError);
}

TEST(Sequence, IsAValueInC) {
  const std::string bytes = model_bytes();
  plait_model* model = nullptr;
  ASSERT_EQ(plait_load_bytes(bytes.data(), bytes.size(), nullptr, &model), PLAIT_OK);
  EXPECT_TRUE(plait_model_input(model, 0)->sequence && !plait_model_input(model, 0)->optional);
  EXPECT_TRUE(plait_model_input(model, 1)->optional);

  const float numbers[] = {1, 2, 3, 4, 5, 6, 7, 8};
  const int64_t shape[] = {2, 4};
  plait_value *item = nullptr, *items = nullptr, *none = nullptr, *sums = nullptr, *outputs[2] = {};
  ASSERT_EQ(plait_value_borrow(PLAIT_FLOAT32, shape, 2, numbers, &item), PLAIT_OK);
  ASSERT_EQ(plait_value_sequence(PLAIT_FLOAT32, &item, 1, &items), PLAIT_OK);
  ASSERT_EQ(plait_value_none(&none), PLAIT_OK);
  const plait_input inputs[] = {{"s", items}, {"o", none}};
  ASSERT_EQ(plait_model_run(model, inputs, 2, nullptr, outputs, 2), PLAIT_OK) << plait_last_error();
  EXPECT_EQ(plait_value_length(outputs[0]), 1);
  EXPECT_EQ(plait_value_length(outputs[1]), -1);
  EXPECT_EQ(plait_value_type(outputs[1]), 0);
  EXPECT_EQ(plait_value_item(outputs[0], 1, &sums), PLAIT_INPUT_ERROR);
  ASSERT_EQ(plait_value_item(outputs[0], 0, &sums), PLAIT_OK);
  DLManagedTensor* exported = nullptr;
  EXPECT_EQ(plait_value_to_dlpack(items, &exported), PLAIT_UNSUPPORTED_ERROR);
  for (plait_value* value : {item, items, none, outputs[0], outputs[1]}) plait_value_release(value);
  plait_model_release(model);
  EXPECT_EQ(static_cast<const float*>(plait_value_data(sums))[7], 12);
  plait_value_release(sums);
}

/// Takes the strings "s" and the map "m". Gives the running concatenations of "s" as "t", and "m" again as
/// "n".
std::string text_model_bytes() {
  const std::string step =
      field(1, field(1, "all") + field(1, "one") + field(2, "next") + field(4, "StringConcat")) +
      input("all") + input("one") + output("next") + output("next");
  const std::string scan = field(1, "start") + field(1, "s") + field(2, "total") + field(2, "t") +
                           field(4, "Scan") + field(5, field(1, "body") + field(6, step)) +
                           field(5, field(1, "num_scan_inputs") + integer(3, 1));
  const std::string map = field(5, integer(1, PLAIT_STRING) + field(2, field(1, integer(1, PLAIT_FLOAT32))));
  const std::string graph = field(1, scan) + node("Identity", "m", "n") +
                            field(5, integer(2, PLAIT_STRING) + field(6, ">") + field(8, "start")) +
                            input("s", field(1, integer(1, PLAIT_STRING))) + input("m", map) + output("t") +
                            output("n");
  return integer(1, 10) + field(7, graph) + field(8, integer(2, 20));
}

TEST(Strings, OutliveTheirInputsAndTheModel) {
  const auto run = [](const std::string& text) {
    const std::string bytes = text_model_bytes();
    const Model model = load(std::as_bytes(std::span(bytes)));
    EXPECT_EQ(to_string(model.inputs()[1]), "map(string, float32)");
    const std::string_view parts[] = {text, "b"};
    const int64_t shape[] = {2};
    const double numbers[] = {1, 2};
    const Tensor strings = Tensor::borrow(DataType::string, shape, parts);
    return model.run(
        {{"s", strings}, {"m", Tensor::map(strings, Tensor::borrow(DataType::float64, shape, numbers))}});
  };
  const std::string first(40, 'a');
  const Outputs outputs = run(first);
  EXPECT_EQ(outputs[0].values<std::string_view>()[0], ">" + first);
  EXPECT_EQ(outputs[0].values<std::string_view>()[1], ">" + first + "b");
  EXPECT_EQ(outputs[1].keys().values<std::string_view>()[0], first);
  EXPECT_EQ(outputs[1].values<float>()[1], 2);
  EXPECT_THROW(run("\xC3("), InputError);
}

TEST(Strings, AndMapsAreValuesInC) {
  const std::string bytes = text_model_bytes();
  plait_model* model = nullptr;
  ASSERT_EQ(plait_load_bytes(bytes.data(), bytes.size(), nullptr, &model), PLAIT_OK);
  EXPECT_EQ(plait_model_input(model, 1)->key_type, PLAIT_STRING);
  const char* const parts[] = {"x", "yz"};
  const float numbers[] = {1, 2};
  const int64_t shape[] = {2};
  plait_value *strings = nullptr, *values = nullptr, *map = nullptr, *keys = nullptr, *outputs[2] = {};
  EXPECT_EQ(plait_value_borrow(PLAIT_STRING, shape, 1, static_cast<const void*>(parts), &strings),
            PLAIT_INPUT_ERROR);
  ASSERT_EQ(plait_value_strings(shape, 1, parts, nullptr, &strings), PLAIT_OK);
  ASSERT_EQ(plait_value_borrow(PLAIT_FLOAT32, shape, 1, numbers, &values), PLAIT_OK);
  ASSERT_EQ(plait_value_map(strings, values, &map), PLAIT_OK);
  const plait_input inputs[] = {{"s", strings}, {"m", map}};
  ASSERT_EQ(plait_model_run(model, inputs, 2, nullptr, outputs, 2), PLAIT_OK) << plait_last_error();
  const char* text = nullptr;
  size_t length = 0;
  ASSERT_EQ(plait_value_string(outputs[0], 1, &text, &length), PLAIT_OK);
  EXPECT_STREQ(text, ">xyz");
  EXPECT_EQ(length, 4);
  EXPECT_EQ(plait_value_string(outputs[0], 2, &text, nullptr), PLAIT_INPUT_ERROR);
  EXPECT_EQ(plait_value_keys(outputs[0], &keys), PLAIT_INPUT_ERROR);
  ASSERT_EQ(plait_value_keys(outputs[1], &keys), PLAIT_OK);
  ASSERT_EQ(plait_value_string(keys, 1, &text, nullptr), PLAIT_OK);
  EXPECT_STREQ(text, "yz");
  for (plait_value* value : {strings, values, map, keys, outputs[0], outputs[1]}) plait_value_release(value);
  plait_model_release(model);
}

}  // namespace
}  // namespace plait::test
