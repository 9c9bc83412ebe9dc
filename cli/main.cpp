// The plait command: its flags, and its exit status.
#include <CLI/CLI.hpp>

#include "commands.hpp"
#include "suggest.hpp"
#include "text.hpp"

namespace plait::cli {
namespace {

constexpr int failure = 1, wrong_usage = 2;
constexpr int most = 1 << 20;

// Each is shown in the help of its command, and all in the program's.
constexpr std::string_view examples[] = {
    "plait run resnet-50/ cat.jpg",
    "plait run resnet18.onnx photos/*.jpg --preprocess imagenet --top 1 --labels labels.txt",
    "plait run bert.onnx tokens.npz --output embeddings.npz",
    "plait run sentiment/ --text 'What a joy!'",
    "plait bench bert.onnx --shape input_ids=1x128 --profile",
    "plait bench resnet18.onnx --clients 4 --threads 1",
    "plait bench resnet18.onnx --against onnxruntime",
    "plait inspect net.onnx --why",
    "plait inspect net.onnx --dot | dot -Tsvg > net.svg",
    "plait check net.onnx",
    "plait devices --json",
    "plait chat smollm2-135m-int4",
    "plait serve smollm2-135m-int4 resnet18.onnx",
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
  std::string resize, crop, preprocess, background;
  std::vector<std::string> words, flagged_inputs;  ///< without a flag, and after --input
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

CLI::App* add_model_command(CLI::App& app, Options& options, Spelling& spelling, const char* name,
                            const char* help, const char* further_words) {
  CLI::App* command = app.add_subcommand(name, help);
  command
      ->add_option("MODEL", spelling.words,
                   std::string("An ONNX file, a Hugging Face folder or a hub id") + further_words)
      ->required()
      ->type_name("");
  command->add_option("--file", options.file, "The ONNX file within a folder")->type_name("NAME");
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
  add_list(command, "--input", spelling.flagged_inputs, "[NAME=]FILE...",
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
  for_images(command->add_option("--mean", steps.mean, "Subtract; for pixels of 0..1 or 0..255"), "R,G,B")
      ->delimiter(',');
  for_images(command->add_option("--std", steps.deviation, "Then divide by this"), "R,G,B")->delimiter(',');
  for_images(
      command->add_option("--background", spelling.background, "Behind transparent parts; white by default"),
      "COLOUR");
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
  steps.infer_range();
  if (!spelling.background.empty()) steps.background = parse_colour(spelling.background);
  if (spelling.preprocess.empty()) return;
  expect<UsageError>(spelling.preprocess == "imagenet", "--preprocess: '{}' is not known; imagenet is",
                     spelling.preprocess);
  steps.fill_from(imagenet_steps());
}

/// A word without a flag is a model or an input. `bench` takes any number of each.
void sort_words(const CLI::App& command, const Spelling& spelling, Options& options) {
  const std::vector<std::string>& words = spelling.words;
  const auto is_model = [](const std::string& word) {
    std::error_code ignored;
    return is_onnx(word) || std::filesystem::exists(std::filesystem::path(word) / "config.json", ignored);
  };
  const auto recognised = std::ranges::find_if(words, is_model);
  const size_t first_model = recognised != words.end() ? recognised - words.begin() : 0;
  size_t word = 0, flagged = 0;
  for (const CLI::Option* option : command.parse_order()) {
    if (option->get_name() == "--input") options.inputs.push_back(spelling.flagged_inputs.at(flagged++));
    if (!option->get_positional()) continue;
    const std::string& text = words.at(word);
    std::error_code ignored;
    const bool is_input =
        std::filesystem::exists(text, ignored) ? !is_model(text) : text.find('=') != std::string::npos;
    const bool is_further_model = command.get_name() == "bench" && !is_input;
    const bool is_a_model = word++ == first_model || is_further_model;
    expect<UsageError>(is_a_model || (command.get_name() != "inspect" && !is_onnx(text)),
                       "{} takes one model, so '{}' is a word too many", command.get_name(), text);
    (is_a_model ? options.models : options.inputs).push_back(text);
  }
}

/// Names the first word that is no command or flag.
void require_known_words(const CLI::App& app) {
  const std::vector<CLI::App*> chosen = app.get_subcommands();
  const CLI::App& scope = chosen.empty() || !app.remaining().empty() ? app : *chosen[0];
  std::vector<std::string> unknown = scope.remaining(), known;
  std::erase(unknown, "--");
  if (unknown.empty()) return;
  for (const CLI::Option* option : scope.get_options()) known.push_back(option->get_name());
  for (const CLI::App* command : scope.get_subcommands({})) known.push_back(command->get_name());
  const std::string typed = unknown[0].substr(0, unknown[0].find('=')),
                    name = &scope == &app ? "plait" : scope.get_name();
  const std::string guess = suggestion(typed, known);
  throw UsageError(fmt::format("{} has no {} '{}'{}", name, typed.starts_with('-') ? "flag" : "command",
                               typed,
                               !guess.empty()   ? guess
                               : &scope == &app ? "; see plait help"
                                                : "; see plait help " + name));
}

/// The Python package's command handles these, and never passes them on.
void require_no_python(bool is_asked, std::string_view what, std::string_view package) {
  expect<UnsupportedError>(!is_asked,
                           "{} is part of the Python package: pip install {}, and then run python -m plait "
                           "in place of this command",
                           what, package);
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

  CLI::App* running =
      add_model_command(app, options, spelling, "run", "Run a model on files of input", "; then any inputs");
  add_input_flags(running, options, spelling);
  running->add_option("--output", options.output, "Save the outputs")->type_name("FILE.npz|.npy|.json|.csv");
  add_count(running, "--top", options.top, "Print the most likely classes of the first output");
  running->add_option("--labels", options.labels, "The classes' names, one a line, or a config.json")
      ->type_name("FILE");
  running->add_option("--text", "Text for the folder's tokenizer; needs plait[text] from pip")
      ->type_name("TEXT")
      ->take_all();
  running->add_option("--pair", "The second text of each pair, as a reranker takes")
      ->type_name("TEXT")
      ->take_all();

  CLI::App* timing = add_model_command(app, options, spelling, "bench",
                                       "Time models, on random inputs or your own", "; or several");
  add_input_flags(timing, options, spelling);
  add_shape_flag(timing, options);
  add_count(timing, "--repeat", options.repeat, "Timed runs per client; by default about a second's worth");
  add_count(timing, "--clients", options.clients, "Threads that share the model, with their outputs checked");
  timing->add_flag("--profile", options.profile, "Print the time, share and GFLOP/s of each step");
  timing->add_option("--against", "Compare time and results with this runtime's; needs the Python package")
      ->type_name("onnxruntime");
  timing->add_option("--save-inputs", options.saved_inputs, "Only write the inputs that would be timed")
      ->type_name("FILE.npz");

  CLI::App* inspecting = add_model_command(app, options, spelling, "inspect",
                                           "Show a model's inputs, operators and fusions", "");
  inspecting->add_flag("--dot", options.dot, "Print the optimised graph for Graphviz")->excludes("--json");
  inspecting->add_flag("--why", options.why, "List the fusions that nearly applied, and why they did not")
      ->excludes("--dot");

  CLI::App* checking = add_model_command(
      app, options, spelling, "check", "Hold every step against the reference kernels", "; then any inputs");
  add_input_flags(checking, options, spelling);
  add_shape_flag(checking, options);

  CLI::App* listing = app.add_subcommand("devices", "List the devices");
  add_plugin_flag(listing, options);
  listing->add_flag("--json", options.json, "Print the result as JSON");

  CLI::App* chatting = app.add_subcommand("chat", "Talk with a language model; needs plait[text] from pip");
  CLI::App* serving = app.add_subcommand("serve", "Put models behind HTTP; needs plait[serve] from pip");
  for (CLI::App* command : {chatting, serving}) command->prefix_command()->set_help_flag();

  CLI::App* replacing = app.add_subcommand("ort-run", "Run a program on plait in place of libonnxruntime.so");
  replacing->add_option("PROGRAM", "A command, and its arguments")->required()->type_name("...");
  replacing->add_flag("--path")->description("Print the path of plait's libonnxruntime.so instead");

  app.footer(examples_of(""));
  for (CLI::App* command : app.get_subcommands({})) command->footer(examples_of(command->get_name()));

  // CLI11 takes the words from the last to the first. `plait help run` is `plait run --help`.
  std::vector<std::string> words(std::reverse_iterator(arguments + count),
                                 std::reverse_iterator(arguments + 1));
  if (!words.empty() && words.back() == "help") {
    words.pop_back();
    words.insert(words.begin(), "--help");
  }
  try {
    app.parse(words);
  } catch (const CLI::ParseError& error) {
    require_known_words(app);
    return app.exit(error) == 0 ? 0 : wrong_usage;
  }
  require_no_python(chatting->parsed(), "chat", "'plait[text]'");
  require_no_python(serving->parsed(), "serve", "'plait[serve]'");
  require_no_python(running->count("--text") + running->count("--pair") > 0, "--text", "'plait[text]'");
  require_no_python(timing->count("--against") > 0, "--against", "plait onnxruntime");
  finish(options.preprocessing, spelling);
  const std::pair<CLI::App*, bool (*)(const Options&)> commands[] = {
      {running, run}, {timing, bench}, {inspecting, inspect}, {checking, check}, {listing, list_devices}};
  for (const auto& [command, function] : commands) {
    if (!command->parsed()) continue;
    sort_words(*command, spelling, options);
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
