// The rewrites fire on what PyTorch's two exporters really write.
#include "onnx/import/import.hpp"
#include "passes/optimize.hpp"
#include "unit/passes/support.hpp"

namespace plait::testing {
namespace {

struct Export {
  std::string name;
  std::vector<std::string> fused;
};

TEST(Exports, FuseAndKeepTheirValues) {
  const std::vector<std::string> block{"DotProductAttention", "Gelu"};
  const Export exports[] = {
      {"bert_layer_eager", block},
      {"bert_layer_sdpa", block},
      {"gelu_erf", {"Gelu"}},
      {"gelu_tanh", {"Gelu"}},
      {"layer_norm", {"LayerNormalization"}},
      {"layer_norm_13", {"LayerNormalization"}},
      {"sdpa", {"DotProductAttention"}},
      {"sdpa_causal", {"DotProductAttention"}},
      {"sdpa_masked", {"DotProductAttention"}},
      {"silu", {"Swish"}},
      {"vit_block", block},
  };
  for (const Export& expected : exports) {
    for (const std::string_view exporter : {"torchscript", "dynamo"}) {
      // The dynamo exporter starts at opset 18.
      if (expected.name == "layer_norm_13" && exporter == "dynamo") continue;
      const std::string path = fmt::format("{}/{}.{}.onnx", PLAIT_EXPORTS_DIR, expected.name, exporter);
      SCOPED_TRACE(path);
      Graph graph = onnx::import_file(path).graph;
      // TorchScript's ViT block has the length that it was traced with, 5, built in.
      optimize_and_compare(graph, {5});
      for (const std::string& name : expected.fused) EXPECT_EQ(count(graph, name), 1) << name;
      for (const char* name :
           {"Erf", "Identity", "IsNaN", "ReduceMean", "Sigmoid", "Softmax", "Sqrt", "Tanh"}) {
        EXPECT_EQ(count(graph, name), 0) << name;
      }
    }
  }
}

TEST(Exports, DecodersShareTheirKeyHeads) {
  for (const std::string_view family : {"gemma", "llama", "phi", "qwen3"}) {
    for (const std::string_view exporter : {"torchscript", "dynamo"}) {
      const std::string path =
          fmt::format("{}/../decoder_exports/{}.{}.onnx", PLAIT_EXPORTS_DIR, family, exporter);
      SCOPED_TRACE(path);
      Graph graph = onnx::import_file(path).graph;
      optimize(graph);
      EXPECT_EQ(count(graph, "DotProductAttention"), 1);
      for (const Node& node : graph.nodes()) {
        if (node.op->name() != "DotProductAttention") continue;
        EXPECT_TRUE(node.input(1)->fact.shape[1].is(2) && node.input(2)->fact.shape[1].is(2));
      }
    }
  }
}

}  // namespace
}  // namespace plait::testing
