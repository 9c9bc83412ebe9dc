// The table of operators.
#include "ops/registry.hpp"

#include <gtest/gtest.h>

namespace plait {
namespace {

TEST(Registry, EachEntryMakesAnOperatorOfItsOwnName) {
  for (const OpEntry* entry : all_ops(onnx_domain)) {
    // Every attribute that some operator requires; a parser leaves those that it does not know.
    Attributes attributes;
    for (const char* name :
         {"axis", "bits", "blocksize", "kv_num_heads", "num_groups", "q_num_heads", "size", "to"})
      attributes.set(name, int64_t{1});
    if (entry->name == "BitShift") attributes.set("direction", std::string("RIGHT"));
    attributes.set("equation", std::string("i"));
    attributes.set("kernel_shape", std::vector<int64_t>{1});
    attributes.set("format", std::string("gguf:q8_0"));
    for (const char* name : {"pooled_shape", "shape"}) attributes.set(name, std::vector<int64_t>{1, 32});
    EXPECT_EQ(entry->parse(attributes)->name(), entry->name);
    EXPECT_EQ(find_op(onnx_domain, entry->name), entry);
  }
  EXPECT_EQ(find_op(onnx_domain, "NoSuchOperator"), nullptr);
}

TEST(Registry, ANameCountsOnlyInItsOwnDomain) {
  EXPECT_NE(find_op(onnx_domain, "Gelu"), nullptr);
  EXPECT_EQ(find_op("com.example", "Gelu"), nullptr);
  EXPECT_TRUE(all_ops("com.example").empty());
}

}  // namespace
}  // namespace plait
