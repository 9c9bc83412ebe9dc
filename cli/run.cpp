// plait run: a model's results for files of input.
#include "array_files.hpp"
#include "feeds.hpp"
#include "model_folder.hpp"
#include "output_file.hpp"
#include "progress.hpp"
#include "results.hpp"
#include "table_results.hpp"
#include "text.hpp"

namespace plait::cli {
namespace {

using Format = OutputFile::Format;

void run_table(const Model& model, const Samples& samples, const std::filesystem::path& output) {
  ResultTable table;
  for (size_t sample = 0; sample < samples.size(); ++sample)
    table.add(model.run(as_inputs(samples.read(sample))), samples.table_rows());
  if (output.empty()) return fmt::print("{}", table.text());
  naming(output, [&] { table.write(output); });
}

/// What --output has to hold, until all samples have run.
struct Saved {
  void write(const OutputFile& output, bool is_series) const {
    if (output.format == Format::json && !results.empty())
      return replace_file(output.path, is_series ? "[" + join(results, ",\n") + "]\n" : results[0] + "\n");
    if (output.format == Format::npz && !arrays.empty()) return write_npz(output.path, arrays);
    if (output.format != Format::npy) return;
    expect(arrays.size() == 1, "a .npy file holds one array, but there are {}; name it .npz", arrays.size());
    replace_file(output.path, to_npy(arrays[0].tensor));
  }

  std::vector<NamedTensor> arrays;
  std::vector<std::string> results;  ///< as JSON
};

}  // namespace

bool run(const Options& given) {
  const OutputFile output(given.output);
  const Options options = with_folder_settings(given);
  const ResultPrinter printer(options);
  const Model model = load(options.models[0], options.load);
  const Samples samples(model, options);

  const bool has_table = samples.table_rows() > 0;
  expect<UsageError>(has_table || output.format != Format::csv,
                     "--output can be a table only if an --input is one");
  expect<UsageError>(output.format != Format::npy || samples.size() * model.outputs().size() == 1,
                     "a .npy file holds one array, but there are {}; name it .npz",
                     samples.size() * model.outputs().size());
  if (output.format == Format::csv || (has_table && output.format == Format::none && !options.json &&
                                       options.top == 0 && options.labels.empty())) {
    run_table(model, samples, output.path);
    return true;
  }
  Saved saved;
  bool succeeded = true;
  Progress progress(samples.size(), has_table ? "rows" : "images");
  for (size_t sample = 0; sample < samples.size(); ++sample) {
    progress.show(sample);
    const std::filesystem::path file = samples.file(sample);
    try {
      const Outputs outputs = model.run(as_inputs(samples.read(sample)));
      progress.hide();
      printer.print(outputs, file);
      if (output.format == Format::json) saved.results.push_back(printer.json_text(outputs, file, true));
      if (output.format != Format::npz && output.format != Format::npy) continue;
      for (const auto& [name, tensor] : tensors_of(outputs))
        saved.arrays.push_back({samples.prefix(sample) + name, tensor});
    } catch (const UsageError&) {
      throw;
    } catch (const std::exception& error) {
      if (file.empty()) throw;
      progress.hide();
      // One bad file does not cost the rest.
      complain(Error(fmt::format("{}: {}", file.string(), message_of(error))));
      succeeded = false;
    }
  }
  naming(options.output, [&] { saved.write(output, samples.size() > 1 || !samples.file(0).empty()); });
  return succeeded;
}

}  // namespace plait::cli
