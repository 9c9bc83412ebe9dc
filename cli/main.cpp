// The plait command: its flags, and its exit status.
#include <CLI/CLI.hpp>

#include "commands.hpp"
#include "text.hpp"

namespace plait::cli {
namespace {

constexpr int failure = 1, wrong_usage = 2;
constexpr int most = 1 << 20;

// Each is shown in the help of its command, and all in the program's.
constexpr std::string_view examples[] = {
    "plait run resnet18.onnx --input cat.jpg --preprocess imagenet --top 5 --labels labels.txt",
    "plait run resnet18.onnx --input photos/ --preprocess imagenet --top 1 --json",
    "plait run bert.onnx --input tokens.npz --output embeddings.npz",
    "plait bench bert.onnx --shape input_ids=1x128 --profile",
    "plait bench resnet18.onnx --clients 4 --threads 1",
    "plait inspect net.onnx --why",
    "plait inspect net.onnx --dot | dot -Tsvg > net.svg",
    "plait check net.onnx",
    "plait devices --json",
    "plait chat smollm2-135m-int4",
    "plait ort-run ./my_program --its-flags",
};

std::string examples_of(const std::string& command) {
  std::string text = "Examples:";
  for (const std::string_view example : examples) {
    if (example.starts_with("plait " + command)) text.append("\n  ").append(example);
  }
  return text;
}

// Flags that `finish` turns into options.
struct Spelling {
  std::string resize, crop, preprocess;
};

template <class Count>
void add_count(CLI::App* command, const char* flag, Count& count, const char* help) {
  command->add_option(flag, count, help)->type_name("N")->check(CLI::Range(1, most).description(""));
}

// A flag that may be repeated, with one value each time, so that the model may follow it.
CLI::Option* add_list(CLI::App* command, const char* flag, std::vector<std::string>& values, const char* form,
                      const char* help) {
  return command->add_option(flag, values, help)->type_name(form)->allow_extra_args(false);
}

void add_plugin_flag(CLI::App* command, Options& options) {
  add_list(command, "--plugin", options.plugins, "FILE", "Load a plug-in");
}

CLI::App* add_model_command(CLI::App& app, Options& options, const char* name, const char* help,
                            bool many = false) {
  CLI::App* command = app.add_subcommand(name, help);
  CLI::Option* models =
      command->add_option("MODEL", options.models, "An ONNX file")->required()->type_name("");
  if (!many) models->expected(1)->allow_extra_args(false);
  add_list(command, "--device", options.load.device, "NAME,...", "Devices in order of preference")
      ->delimiter(',');
  add_plugin_flag(command, options);
  add_count(command, "--threads", options.load.threads, "The most threads that one run may use");
  command->add_option("--precision", options.load.precision, "highest (the default), high or medium")
      ->type_name("NAME");
  command->add_flag("--strict", options.load.strict, "Fail instead of falling back to the CPU");
  command->add_option("--trace", options.trace, "Write a Chrome trace, for Perfetto")->type_name("FILE");
  command->add_flag("--json", options.json, "Print the result as JSON");
  return command;
}

void add_input_flags(CLI::App* command, Options& options, Spelling& spelling) {
  add_list(command, "--input", options.inputs, "[NAME=]FILE",
           ".npy, .npz, .pb, .csv, an image or a folder of images");
  add_list(command, "--columns", options.columns, "NAME,...",
           "The columns of a .csv file, in the model's order")
      ->delimiter(',');
  Preprocessing& steps = options.preprocessing;
  const auto for_images = [](CLI::Option* option, const char* form) {
    return option->group("Images")->type_name(form)->allow_extra_args(false);
  };
  for_images(command->add_option("--resize", spelling.resize, "The shorter side, or both"), "N|HxW");
  for_images(command->add_option("--crop", spelling.crop, "Keep the centre"), "N|HxW");
  for_images(command->add_option("--mean", steps.mean, "Subtract from values of 0..1"), "R,G,B")
      ->delimiter(',');
  for_images(command->add_option("--std", steps.deviation, "Then divide by this"), "R,G,B")->delimiter(',');
  command->add_flag("--bgr", steps.bgr, "Blue first, for --mean and --std too")->group("Images");
  for_images(
      command->add_option("--preprocess", spelling.preprocess, "Resize 256, crop 224, its mean and std"),
      "imagenet");
}

void add_shape_flag(CLI::App* command, Options& options) {
  add_list(command, "--shape", options.shapes, "[NAME=]1x3x224x224", "The shape of a random input");
}

std::vector<int64_t> parse_image_size(const std::string& text, const char* flag) {
  if (text.empty()) return {};
  std::vector<int64_t> sizes = parse_shape(text, flag);
  const auto in_range = [](int64_t size) { return size >= 1 && size <= most; };
  expect<UsageError>(!sizes.empty() && sizes.size() <= 2 && std::all_of(sizes.begin(), sizes.end(), in_range),
                     "{}: '{}' is not N or HxW, with sizes from 1 to {}", flag, text, most);
  return sizes;
}

void finish(Preprocessing& steps, const Spelling& spelling) {
  steps.resize = parse_image_size(spelling.resize, "--resize");
  steps.crop = parse_image_size(spelling.crop, "--crop");
  for (const float value : steps.deviation) expect<UsageError>(value > 0, "--std: {} is not positive", value);
  if (spelling.preprocess.empty()) return;
  expect<UsageError>(spelling.preprocess == "imagenet", "--preprocess: '{}' is not known; imagenet is",
                     spelling.preprocess);
  steps.default_to_imagenet();
}

int parse_and_run(int count, char** arguments) {
  // All that follows is the program's own, whatever it looks like.
  if (std::span<char*> words(arguments, count); count > 2 && words[1] == std::string_view("ort-run")) {
    const std::string_view first = words[2];
    if (first == "--" && count > 3) return ort_run(words.subspan(3));
    if (first == "--path" || !first.starts_with('-')) return ort_run(words.subspan(2));
  }
  Options options;
  Spelling spelling;
  CLI::App app("Runs ONNX models.", "plait");
  app.set_version_flag("--version", fmt::format("plait {}", version()));
  app.require_subcommand(0, 1);

  CLI::App* running = add_model_command(app, options, "run", "Run a model on files of input");
  add_input_flags(running, options, spelling);
  running->add_option("--output", options.output, "Save the outputs")->type_name("FILE.npz|.csv");
  add_count(running, "--top", options.top, "Print the most likely classes of the first output");
  running->add_option("--labels", options.labels, "The classes' names, one a line")->type_name("FILE");

  CLI::App* timing = add_model_command(app, options, "bench", "Time models on random inputs", true);
  add_shape_flag(timing, options);
  add_count(timing, "--repeat", options.repeat, "Timed runs per client; by default about a second's worth");
  add_count(timing, "--clients", options.clients, "Threads that share the model, with their outputs checked");
  timing->add_flag("--profile", options.profile, "Print the time, share and GFLOP/s of each step");

  CLI::App* inspecting =
      add_model_command(app, options, "inspect", "Show a model's inputs, operators and fusions");
  inspecting->add_flag("--dot", options.dot, "Print the optimised graph for Graphviz")->excludes("--json");
  inspecting->add_flag("--why", options.why, "List the fusions that nearly applied, and why they did not")
      ->excludes("--dot");

  CLI::App* checking =
      add_model_command(app, options, "check", "Hold every step against the reference kernels");
  add_input_flags(checking, options, spelling);
  add_shape_flag(checking, options);

  CLI::App* listing = app.add_subcommand("devices", "List the devices");
  add_plugin_flag(listing, options);
  listing->add_flag("--json", options.json, "Print the result as JSON");

  // The Python package's command handles this one, and never passes it on.
  CLI::App* chatting = app.add_subcommand("chat", "Talk with a language model; needs plait[text] from pip");
  chatting->prefix_command()->set_help_flag();

  CLI::App* replacing = app.add_subcommand("ort-run", "Run a program on plait in place of libonnxruntime.so");
  replacing->add_option("PROGRAM", "A command, and its arguments")->required()->type_name("...");
  replacing->add_flag("--path")->description("Print the path of plait's libonnxruntime.so instead");

  app.footer(examples_of(""));
  for (CLI::App* command : app.get_subcommands({})) command->footer(examples_of(command->get_name()));

  try {
    app.parse(count, arguments);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : wrong_usage;
  }
  expect<UnsupportedError>(!chatting->parsed(),
                           "chat is part of the Python package: pip install 'plait[text]', and then run "
                           "python -m plait chat MODEL");
  finish(options.preprocessing, spelling);
  const std::pair<CLI::App*, bool (*)(const Options&)> commands[] = {
      {running, run}, {timing, bench}, {inspecting, inspect}, {checking, check}, {listing, list_devices}};
  for (const auto& [command, function] : commands) {
    if (!command->parsed()) continue;
    for (const std::string& path : options.plugins) load_plugin(path);
    std::optional<Trace> trace;
    if (!options.trace.empty()) trace.emplace(options.trace);
    const bool succeeded = function(options);
    if (trace) trace->close();
    return succeeded ? 0 : failure;
  }
  fmt::print(stderr, "{}", app.help());
  return wrong_usage;
}

}  // namespace
}  // namespace plait::cli

int main(int count, char** arguments) {
  using namespace plait::cli;
  try {
    const int status = parse_and_run(count, arguments);
    expect(std::fflush(stdout) == 0, "cannot write to standard output");
    return status;
  } catch (const UsageError& error) {
    complain(error);
    return wrong_usage;
  } catch (const std::exception& error) {
    complain(error);
    return failure;
  }
}
