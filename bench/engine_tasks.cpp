// Empty dependent tasks a second, through plait's engine and through oneTBB's flow graph, as rows of a table.
// Both build each graph inside the timing, since the engine finds its edges as tasks are pushed.
#include <oneapi/tbb/flow_graph.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <deque>
#include <plait/engine.hpp>
#include <vector>

namespace {

namespace engine = plait::engine;
namespace flow = oneapi::tbb::flow;

constexpr int task_count = 400'000;

// Task i belongs to chain i % chains. In a mesh it also reads what the next chain wrote last.
struct Shape {
  const char* name;
  int chains;
  bool mesh;
};

void run_plait(const Shape& shape) {
  const std::vector<engine::Var> vars(shape.chains);
  for (int i = 0; i < task_count; ++i) {
    engine::TaskOptions options{.writes = {vars[i % shape.chains]}};
    if (shape.mesh) options.reads = {vars[(i + 1) % shape.chains]};
    engine::push([] {}, options);
  }
  engine::wait_all();
}

void run_tbb(const Shape& shape) {
  flow::graph graph;
  std::deque<flow::continue_node<flow::continue_msg>> nodes;
  for (int i = 0; i < task_count; ++i) {
    nodes.emplace_back(graph, [](flow::continue_msg) {});
    if (i >= shape.chains) flow::make_edge(nodes[i - shape.chains], nodes[i]);
    if (shape.mesh && i >= shape.chains) flow::make_edge(nodes[i + 1 - shape.chains], nodes[i]);
    if (shape.mesh && i > 0) flow::make_edge(nodes[i - 1], nodes[i]);  // which read what this one writes
  }
  for (int i = 0; i < (shape.mesh ? 1 : shape.chains); ++i) nodes[i].try_put({});
  graph.wait_for_all();
}

double median_millions_a_second(void (*run)(const Shape&), const Shape& shape) {
  std::vector<double> rates(5);
  for (double& rate : rates) {
    const auto start = std::chrono::steady_clock::now();
    run(shape);
    rate = task_count /
           std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
  }
  std::sort(rates.begin(), rates.end());
  return rates[rates.size() / 2];
}

}  // namespace

int main() {  // NOLINT(bugprone-exception-escape): the default report is enough for a benchmark
  std::puts("| Million empty tasks a second | plait | oneTBB flow graph |\n|---|---|---|");
  for (const Shape& shape :
       {Shape{"One chain", 1, false}, {"64 chains", 64, false}, {"A mesh of 64 chains", 64, true}}) {
    const double ours = median_millions_a_second(run_plait, shape);
    std::printf("| %s | %.1f | %.1f |\n", shape.name, ours, median_millions_a_second(run_tbb, shape));
  }
}
