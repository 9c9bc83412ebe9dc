// plait run: a model's results for files of input.
#include "array_files.hpp"
#include "feeds.hpp"
#include "progress.hpp"
#include "results.hpp"
#include "text.hpp"

namespace plait::cli {

bool run(const Options& options) {
  const ResultPrinter printer(options);
  const Model model = load(options.models[0], options.load);
  const Samples samples(model, options);

  std::vector<NamedTensor> saved;
  bool succeeded = true;
  Progress progress(samples.size(), "images");
  for (size_t sample = 0; sample < samples.size(); ++sample) {
    progress.show(sample);
    const std::filesystem::path file = samples.file(sample);
    try {
      const Outputs outputs = model.run(as_inputs(samples.read(sample)));
      progress.hide();
      printer.print(outputs, file);
      const std::string prefix = file.empty() ? "" : file.filename().string() + "/";
      if (options.output.empty()) continue;
      for (const auto& [name, tensor] : tensors_of(outputs)) saved.push_back({prefix + name, tensor});
    } catch (const Error& error) {
      if (file.empty()) throw;
      progress.hide();
      // One bad file does not cost the rest of its folder.
      complain(Error(fmt::format("{}: {}", file.string(), error.what())));
      succeeded = false;
    }
  }
  if (!saved.empty()) naming(options.output, [&] { write_npz(options.output, saved); });
  return succeeded;
}

}  // namespace plait::cli
