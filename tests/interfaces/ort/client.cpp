// A client of onnxruntime's C++ interface. It knows nothing of plait, and prints what it sees, so that a test
// can compare two libraries. Usage: client SCENARIO, in the folder of test_cpp_client.py's models.
#include <onnxruntime_cxx_api.h>

#include <atomic>
#include <cstring>
#include <fstream>
#include <future>
#include <iostream>
#include <map>
#include <string>
#include <thread>
#include <vector>

namespace {

template <class T>
std::ostream& operator<<(std::ostream& out, const std::vector<T>& items) {
  out << '[';
  for (const T& item : items) out << item << (&item != &items.back() ? ", " : "");
  return out << ']';
}

template <class... Parts>
void say(const Parts&... parts) {
  ((std::cout << parts << ' '), ...) << '\n';
}

/// Prints the error's code, and sends its words, which differ, to standard error.
template <class Action>
void attempt(const char* what, const Action& action) {
  try {
    action();
    say(what, "succeeds");
  } catch (const Ort::Exception& error) {
    say(what, "gives", error.GetOrtErrorCode());
    std::cerr << what << ": " << error.what() << '\n';
  }
}

/// It lies in the vector's memory.
template <class T>
Ort::Value over(std::vector<T>& elements, const std::vector<int64_t>& shape) {
  const auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  return Ort::Value::CreateTensor<T>(memory, elements.data(), elements.size(), shape.data(), shape.size());
}

std::vector<Ort::Value> run(Ort::Session& session, const std::vector<const char*>& names,
                            const Ort::Value* inputs, const std::vector<const char*>& outputs,
                            const Ort::RunOptions& options = {}) {
  return session.Run(options, names.data(), inputs, names.size(), outputs.data(), outputs.size());
}

Ort::Value strings(const std::vector<const char*>& texts) {
  const int64_t count = static_cast<int64_t>(texts.size());
  auto value = Ort::Value::CreateTensor(Ort::AllocatorWithDefaultOptions(), &count, 1,
                                        ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING);
  value.FillStringTensor(texts.data(), texts.size());
  return value;
}

template <class T>
std::vector<T> elements(const Ort::Value& value) {
  const T* const first = value.GetTensorData<T>();
  return {first, first + value.GetTensorTypeAndShapeInfo().GetElementCount()};
}

void show(const Ort::Value& value) {
  if (!value.HasValue()) return say("nothing");
  if (!value.IsTensor()) {
    say("container", value.GetTypeInfo().GetONNXType(), "of", value.GetCount());
    for (size_t i = 0; i < value.GetCount(); ++i)
      show(value.GetValue(static_cast<int>(i), Ort::AllocatorWithDefaultOptions()));
    return;
  }
  const auto info = value.GetTensorTypeAndShapeInfo();
  say("tensor", info.GetElementType(), info.GetShape(), "in", value.GetTensorMemoryInfo().GetAllocatorName());
  if (info.GetElementType() == ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT) say(elements<float>(value));
  if (info.GetElementType() == ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64) say(elements<int64_t>(value));
  for (size_t i = 0;
       info.GetElementType() == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING && i < info.GetElementCount(); ++i)
    say(value.GetStringTensorElement(i));
}

void show(const std::vector<Ort::Value>& values) {
  for (const Ort::Value& value : values) show(value);
}

void show(const Ort::TypeInfo& info) {
  say("kind", info.GetONNXType());
  if (info.GetONNXType() == ONNX_TYPE_SEQUENCE)
    return show(info.GetSequenceTypeInfo().GetSequenceElementType());
  if (info.GetONNXType() == ONNX_TYPE_OPTIONAL)
    return show(info.GetOptionalTypeInfo().GetOptionalElementType());
  if (info.GetONNXType() == ONNX_TYPE_MAP) {
    say("keys", info.GetMapTypeInfo().GetMapKeyType());
    return show(info.GetMapTypeInfo().GetMapValueType());
  }
  const auto tensor = info.GetTensorTypeAndShapeInfo();
  say(tensor.GetElementType(), tensor.GetShape(), tensor.GetSymbolicDimensions());
}

void show(const Ort::Session& session) {
  say(session.GetInputNames(), session.GetOutputNames());
  for (size_t i = 0; i < session.GetInputCount(); ++i) show(session.GetInputTypeInfo(i));
  for (size_t i = 0; i < session.GetOutputCount(); ++i) show(session.GetOutputTypeInfo(i));
  for (size_t i = 0; i < session.GetOverridableInitializerCount(); ++i) {
    say(session.GetOverridableInitializerNameAllocated(i, Ort::AllocatorWithDefaultOptions()).get());
    show(session.GetOverridableInitializerTypeInfo(i));
  }
}

std::string read(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

void describing(Ort::Env& env) {
  const Ort::AllocatorWithDefaultOptions allocator;
  Ort::ModelMetadata metadata{nullptr};
  {
    const std::string bytes = read("scale.onnx");
    const Ort::Session session(env, bytes.data(), bytes.size(), Ort::SessionOptions());
    show(session);
    metadata = session.GetModelMetadata();
    say(session.GetMemoryInfoForInputs()[0].GetAllocatorName());
    attempt("input 9", [&] { session.GetInputNameAllocated(9, allocator); });
  }
  say(metadata.GetProducerNameAllocated(allocator).get(), metadata.GetGraphNameAllocated(allocator).get(),
      metadata.GetDomainAllocated(allocator).get(), metadata.GetDescriptionAllocated(allocator).get(),
      metadata.GetGraphDescriptionAllocated(allocator).get(), metadata.GetVersion());
  for (const auto& key : metadata.GetCustomMetadataMapKeysAllocated(allocator))
    say(key.get(), metadata.LookupCustomMetadataMapAllocated(key.get(), allocator).get());
  say(metadata.LookupCustomMetadataMapAllocated("absent", allocator) == nullptr);
  say(Ort::GetAvailableProviders().back(), env.GetEpDevices().front().EpName(),
      env.GetEpDevices().front().Device().Type());
}

void running(Ort::Env& env) {
  Ort::Session session(env, "scale.onnx", Ort::SessionOptions{nullptr});
  std::vector<float> x{1, -2, 3, -4}, scale{10, 100}, y(4), none;
  Ort::Value inputs[] = {over(x, {2, 2}), over(scale, {2})};
  show(run(session, {"x"}, inputs, {"z", "y"}));
  show(run(session, {"x", "scale"}, inputs, {"y"}));
  const Ort::Value empty = over(none, {0, 2});
  show(run(session, {"x"}, &empty, {"y"}));

  const char *const in = "x", *const out = "y";
  Ort::Value buffer = over(y, {2, 2});
  session.Run({}, &in, inputs, 1, &out, &buffer, 1);
  say(y, buffer.At<float>({1, 0}), buffer.GetTensorSizeInBytes());

  std::vector<std::future<std::vector<float>>> threads;
  for (const char* name : {"y", "z", "y", "z"})
    threads.push_back(std::async(
        std::launch::async, [&, name] { return elements<float>(run(session, {"x"}, inputs, {name})[0]); }));
  for (auto& thread : threads) say(thread.get());
}

void mistakes(Ort::Env& env) {
  const auto load = [&](const char* path) { return Ort::Session(env, path, Ort::SessionOptions()); };
  attempt("no file", [&] { load("absent.onnx"); });
  attempt("no model", [&] { load("page.html"); });
  attempt("wrong graph", [&] { load("wrong.onnx"); });
  Ort::Session session = load("scale.onnx");
  std::vector<float> three(3), four(4);
  std::vector<int64_t> integers(2);
  const Ort::Value good = over(four, {2, 2}), flat = over(three, {3}), whole = over(integers, {1, 2});
  attempt("wrong shape", [&] { run(session, {"x"}, &flat, {"y"}); });
  attempt("wrong type", [&] { run(session, {"x"}, &whole, {"y"}); });
  attempt("wrong input", [&] { run(session, {"w"}, &good, {"y"}); });
  attempt("wrong output", [&] { run(session, {"x"}, &good, {"w"}); });
  attempt("no output", [&] { run(session, {"x"}, &good, {}); });
  attempt("short buffer", [&] { over(three, {2, 2}); });
  attempt("negative size", [&] { over(three, {-1}); });
  attempt("outside", [&] { over(three, {3}).At<float>({3}); });
  attempt("no such string", [&] { strings({"a"}).GetStringTensorElement(1); });
  attempt("no container", [&] { good.GetCount(); });
}

void containers(Ort::Env& env) {
  Ort::Value words = strings({"plait", "", "naïve"});
  words.FillStringTensorElement("two", 1);
  std::memcpy(words.GetResizedStringTensorElementBuffer(0, 3), "one", 3);
  std::vector<float> first{1, 2}, second{3}, weights{0.5F, 2};
  std::vector<Ort::Value> items;
  items.push_back(over(first, {2}));
  items.push_back(over(second, {1}));
  const Ort::Value inputs[] = {std::move(words), Ort::Value::CreateSequence(items),
                               Ort::Value::CreateMap(strings({"b", "a"}), over(weights, {2}))};
  show(inputs[2]);
  Ort::Session session(env, "containers.onnx", Ort::SessionOptions());
  show(session);
  const auto outputs =
      run(session, {"words", "list", "counts"}, inputs, {"twice", "longer", "scores", "given"});
  show(outputs);
  std::string text(outputs[0].GetStringTensorDataLength(), ' ');
  std::vector<size_t> offsets(3);
  outputs[0].GetStringTensorContent(text.data(), text.size(), offsets.data(), offsets.size());
  say(text, offsets, outputs[1].GetTypeInfo().GetSequenceTypeInfo().GetSequenceElementType().GetONNXType());
}

void packed_integers(Ort::Env& env) {
  Ort::Session session(env, "nibbles.onnx", Ort::SessionOptions());
  uint8_t bytes[] = {0xF1, 0x03};  // 1, -1, 3
  const int64_t count = 3;
  const Ort::Value input =
      Ort::Value::CreateTensor(Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault), bytes,
                               sizeof bytes, &count, 1, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT4);
  const auto outputs = run(session, {"x"}, &input, {"wide", "negated"});
  show(outputs);
  const auto* result = outputs[1].GetTensorData<uint8_t>();
  say(outputs[1].GetTensorSizeInBytes(), +result[0], result[1] & 15);
}

void binding(Ort::Env& env) {
  Ort::Session session(env, "scale.onnx", Ort::SessionOptions());
  std::vector<float> x{1, -2, 3, -4}, y(4);
  Ort::IoBinding bound(session);
  say(bound.GetOutputNames(), bound.GetOutputValues().size());
  bound.BindInput("x", over(x, {2, 2}));
  bound.BindOutput("z", Ort::MemoryInfo("Cpu", OrtDeviceAllocator, 0, OrtMemTypeDefault));
  bound.BindOutput("y", over(y, {2, 2}));
  for (int i = 0; i < 2; ++i) {
    x[0] += 1;
    session.Run({}, bound);
    bound.SynchronizeOutputs();
    say(y, bound.GetOutputNames(), bound.GetOutputValues()[1].GetTensorData<float>() == y.data());
    show(bound.GetOutputValues());
  }
  bound.ClearBoundOutputs();
  bound.BindOutput("y", over(x, {2, 2}));
  session.Run({}, bound);
  say("over its input", x);
}

void options(Ort::Env& env) {
  std::vector<float> x{1, -2}, scale{7, 8};
  const Ort::Value input = over(x, {1, 2});
  Ort::SessionOptions settings;
  settings.SetIntraOpNumThreads(1).SetInterOpNumThreads(1).DisableCpuMemArena().DisableMemPattern().SetLogId(
      "mine");
  settings.SetExecutionMode(ORT_SEQUENTIAL).AddConfigEntry("key", "value");
  say(settings.Clone().GetConfigEntry("key"), settings.HasConfigEntry("other"));
  settings.AddFreeDimensionOverrideByName("n", 1);
  const Ort::Value weights = over(scale, {2});
  settings.AddInitializer("scale", weights)
      .AddInitializer("of another model", weights)
      .EnableProfiling("profile");
  Ort::Session session(env, "scale.onnx", settings);
  show(session);
  show(run(session, {"x"}, &input, {"y"}));
  const std::string profile = read(session.EndProfilingAllocated(Ort::AllocatorWithDefaultOptions()).get());
  say(profile.find("product_kernel_time") != std::string::npos, session.GetProfilingStartTimeNs() > 0);

  std::vector<Ort::Value> values;
  values.push_back(over(scale, {2}));
  Ort::SessionOptions by_name, by_file;
  by_name.SetGraphOptimizationLevel(ORT_DISABLE_ALL).AddExternalInitializers({"w"}, values);
  by_file.AddExternalInitializersFromFilesInMemory({"weights.bin"}, {reinterpret_cast<char*>(scale.data())},
                                                   {2 * sizeof(float)});
  for (const Ort::SessionOptions* each : {&by_name, &by_file}) {
    Ort::Session external(env, "external.onnx", *each);
    show(run(external, {"x"}, &input, {"y"}));
  }
}

void asynchronous(Ort::Env& env) {
  Ort::SessionOptions settings;
  settings.SetIntraOpNumThreads(2);
  Ort::Session session(env, "scale.onnx", settings);
  std::vector<float> x{1, -2, 3};
  const char *const in = "x", *const out = "y";
  const Ort::RunOptions how;
  for (const int64_t columns : {2, 3}) {
    const Ort::Value input = over(x, {1, columns});
    Ort::Value output{nullptr};
    std::promise<std::string> done;
    const auto report = [](void* context, OrtValue** /*outputs*/, size_t count, OrtStatusPtr status) {
      std::promise<std::string> mine = std::move(*static_cast<std::promise<std::string>*>(context));
      mine.set_value(Ort::Status(status).IsOK() ? std::to_string(count) + " outputs" : "an error");
    };
    std::future<std::string> heard = done.get_future();
    session.RunAsync(how, &in, &input, 1, &out, &output, 1, report, &done);
    say(heard.get());
    if (output != nullptr) show(output);
  }
}

void terminating(Ort::Env& env) {
  Ort::Session session(env, "counting.onnx", Ort::SessionOptions());
  std::vector<int64_t> steps{INT64_MAX};
  const Ort::Value input = over(steps, {});
  Ort::RunOptions how;
  say(how.SetRunTag("tag").GetRunTag());
  const auto stopper = std::async(std::launch::async, [&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    how.SetTerminate();
  });
  attempt("endless", [&] { run(session, {"steps"}, &input, {"total"}, how); });
  stopper.wait();
  steps[0] = 3;
  show(run(session, {"steps"}, &input, {"total"}, how.UnsetTerminate()));
}

/// Whatever comes from the caller's allocator goes back to it.
void allocating(Ort::Env& env) {
  struct Counting : OrtAllocator {
    int live = 0;
  } counting{};
  counting.version = ORT_API_VERSION;
  counting.Alloc = [](OrtAllocator* self, size_t bytes) {
    return ++static_cast<Counting*>(self)->live, std::malloc(bytes);
  };
  counting.Free = [](OrtAllocator* self, void* memory) {
    --static_cast<Counting*>(self)->live, std::free(memory);
  };
  counting.Info = [](const OrtAllocator*) -> const OrtMemoryInfo* {
    return Ort::AllocatorWithDefaultOptions().GetInfo();
  };
  const Ort::Session session(env, "scale.onnx", Ort::SessionOptions());
  {
    const int64_t count = 5;
    const auto name = session.GetInputNameAllocated(0, &counting);
    const auto own = Ort::Value::CreateTensor<float>(&counting, &count, 1);
    const auto adopted = Ort::Value::CreateTensor(&counting, counting.Alloc(&counting, 20), 20, &count, 1,
                                                  ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
    say(counting.live);
  }
  const auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  Ort::Allocator of_session(session, memory);
  say(counting.live, of_session.GetAllocation(100).size(), memory.GetAllocatorType(), memory.GetDeviceType(),
      memory == Ort::MemoryInfo("Cpu", OrtArenaAllocator, 0, OrtMemTypeDefault));
}

}  // namespace

int main(int count, char** arguments) try {
  const std::map<std::string, void (*)(Ort::Env&)> scenarios = {{"describing", describing},
                                                                {"running", running},
                                                                {"mistakes", mistakes},
                                                                {"containers", containers},
                                                                {"packed_integers", packed_integers},
                                                                {"binding", binding},
                                                                {"options", options},
                                                                {"asynchronous", asynchronous},
                                                                {"terminating", terminating},
                                                                {"allocating", allocating}};
  const auto log = [](void*, OrtLoggingLevel, const char* category, const char*, const char*,
                      const char* message) { std::cerr << std::string(category) + ": " + message + "\n"; };
  Ort::Env env(ORT_LOGGING_LEVEL_INFO, "client", log, nullptr);
  env.DisableTelemetryEvents();
  scenarios.at(count > 1 ? arguments[1] : "")(env);
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
