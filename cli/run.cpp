// plait run: a model's results for files of input.
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "array_files.hpp"
#include "feeds.hpp"
#include "progress.hpp"
#include "results.hpp"
#include "table_results.hpp"
#include "text.hpp"

namespace plait::cli {
namespace {

/// Where a link leads. A slip in the path is found now, and not after a folder's worth of runs.
std::filesystem::path writable(const std::filesystem::path& given) {
  std::filesystem::path path = std::filesystem::weakly_canonical(std::filesystem::absolute(given));
  expect(!std::filesystem::is_directory(path), "it is a folder, not a file");
  if (access((path.parent_path() / "").c_str(), W_OK) != 0)
    throw Error(fmt::format("cannot write in its folder: {}", std::strerror(errno)));
  return path;
}

void run_table(const Model& model, const Samples& samples, const std::filesystem::path& output) {
  ResultTable table;
  for (size_t sample = 0; sample < samples.size(); ++sample)
    table.add(model.run(as_inputs(samples.read(sample))), samples.table_rows());
  if (output.empty()) return fmt::print("{}", table.text());
  naming(output, [&] { table.write(output); });
}

}  // namespace

bool run(const Options& options) {
  std::filesystem::path output;
  if (!options.output.empty()) output = naming(options.output, [&] { return writable(options.output); });
  const ResultPrinter printer(options);
  const Model model = load(options.models[0], options.load);
  const Samples samples(model, options);

  const bool writes_table = is_table(options.output), has_table = samples.table_rows() > 0;
  expect<UsageError>(has_table || !writes_table, "--output can be a table only if an --input is one");
  expect<UsageError>(!writes_table || std::tolower(options.output.end()[-3]) == 'c',
                     "--output writes commas, so name it .csv");
  if (writes_table ||
      (has_table && output.empty() && !options.json && options.top == 0 && options.labels.empty())) {
    run_table(model, samples, output);
    return true;
  }
  std::vector<NamedTensor> saved;
  bool succeeded = true;
  Progress progress(samples.size(), has_table ? "rows" : "images");
  for (size_t sample = 0; sample < samples.size(); ++sample) {
    progress.show(sample);
    const std::filesystem::path file = samples.file(sample);
    try {
      const Outputs outputs = model.run(as_inputs(samples.read(sample)));
      progress.hide();
      printer.print(outputs, file);
      const std::string prefix = !file.empty()        ? file.filename().string() + "/"
                                 : samples.size() > 1 ? fmt::format("{}/", sample)
                                                      : "";
      if (options.output.empty()) continue;
      for (const auto& [name, tensor] : tensors_of(outputs)) saved.push_back({prefix + name, tensor});
    } catch (const std::exception& error) {
      if (file.empty()) throw;
      progress.hide();
      // One bad file does not cost the rest of its folder.
      complain(Error(fmt::format("{}: {}", file.string(), message_of(error))));
      succeeded = false;
    }
  }
  if (!saved.empty()) naming(options.output, [&] { write_npz(output, saved); });
  return succeeded;
}

}  // namespace plait::cli
