// Changes a model field by field. Flipping bytes mostly breaks a length, and gets no further than the reader.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <plait/tensor.hpp>
#include <random>

#include "fuzzer.hpp"
#include "message.hpp"

namespace plait::fuzz {
namespace {

// Field numbers of onnx.proto.
constexpr uint32_t model_graph = 7, model_function = 25, graph_input = 11, graph_output = 12, value_name = 1;
constexpr uint32_t tensor_size = 1, tensor_element_type = 2;

struct Place {
  Field& field() const { return parent->children[index]; }

  Field* parent;
  size_t index;
};

void collect(Field& message, std::vector<Place>& places) {
  for (size_t i = 0; i < message.children.size(); ++i) {
    places.push_back({&message, i});
    collect(message.children[i], places);
  }
}

std::vector<Place> places_of(Field& root, std::initializer_list<Kind> kinds = {}) {
  std::vector<Place> places;
  collect(root, places);
  if (kinds.size() > 0)
    std::erase_if(places, [&](Place place) { return std::ranges::count(kinds, place.field().kind) == 0; });
  return places;
}

DataType type_of(Field& tensor) {
  const Field* const type = tensor.find(tensor_element_type);
  return type != nullptr ? static_cast<DataType>(type->value) : DataType::undefined;
}

/// Repeats or cuts each tensor's data to suit its shape.
void fit_data(Field& root) {
  constexpr double max_bytes = 1 << 14;
  for (const Place place : places_of(root, {Kind::data})) {
    auto wanted = static_cast<double>(size_of(type_of(*place.parent)));
    for (const Field& field : place.parent->children)
      wanted *= field.number == tensor_size ? static_cast<double>(field.value) : 1;
    if (!(wanted <= max_bytes)) continue;
    std::string& bytes = place.field().bytes;
    const size_t old = bytes.size();
    bytes.resize(static_cast<size_t>(wanted));
    for (size_t i = old; old > 0 && i < bytes.size(); ++i) bytes[i] = bytes[i - old];
  }
}

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) { random_.discard(2); }

  size_t below(size_t count) { return random_() % count; }

  void mutate(Field& root) {
    const size_t choice = below(20);
    if (choice < 5) return change(root, {Kind::integer, Kind::real}, &Mutator::change_number);
    if (choice < 7) return change(root, {Kind::size}, &Mutator::change_number);
    if (choice < 11) return change(root, {Kind::data}, &Mutator::change_element);
    if (choice < 14) return change_everywhere(root, choice < 13 ? Kind::size : Kind::element_type);
    if (choice < 15)
      return change(root, {Kind::text, Kind::other, Kind::element_type}, &Mutator::change_blindly);
    if (choice < 16) return graft(root, root);
    if (choice < 18)
      return change(root, {Kind::name, Kind::size, Kind::dimension, Kind::integer}, &Mutator::rearrange);
    change(root, {}, &Mutator::rearrange);
  }

  /// Puts a copy of one of the donor's fields beside, or in place of, one of its kind.
  void graft(Field& root, Field& donor) {
    const std::vector<Place> sources = places_of(donor);
    if (sources.empty()) return;
    Field copy = pick(sources).field();
    const std::vector<Place> targets = places_of(root, {copy.kind});
    if (targets.empty()) return;
    const Place target = pick(targets);
    copy.number = target.field().number;
    if (copy.is_message() && below(2) == 0) return target.parent->children.push_back(std::move(copy));
    target.field() = std::move(copy);
  }

  /// Feeds the first output of `root` to one input of `next`, whose nodes and outputs it gains.
  void chain(Field& root, Field& next) {
    Field *const graph = root.find(model_graph), *const added = next.find(model_graph);
    if (graph == nullptr || added == nullptr) return;
    const auto name_in = [](Field* value) {
      return value != nullptr && value->find(value_name) != nullptr ? value->find(value_name)->bytes : "";
    };
    const std::string given = name_in(graph->find(graph_output)), taken = name_in(added->find(graph_input));
    std::erase_if(graph->children, [](const Field& field) { return field.number == graph_output; });
    if (const Field* input = added->find(graph_input))
      added->children.erase(added->children.begin() + (input - added->children.data()));
    const auto suffix = static_cast<char>('A' + below(26));
    for (const Place place : places_of(*added, {Kind::name})) {
      std::string& name = place.field().bytes;
      if (name.empty()) continue;
      if (name == taken) {
        name = given;
      } else {
        name += suffix;
      }
    }
    std::ranges::move(added->children, std::back_inserter(graph->children));
    std::ranges::copy_if(next.children, std::back_inserter(root.children),
                         [](const Field& field) { return field.number == model_function; });
  }

 private:
  template <class List>
  auto pick(const List& list) -> std::decay_t<decltype(list[0])> {
    return list[below(std::size(list))];
  }

  uint64_t integer_near(uint64_t old) {
    const size_t choice = below(10);
    if (choice < 1) return 0;
    if (choice < 3) return old + below(5) - 2;
    if (choice < 5) return below(12) - 3;
    if (choice < 6) return below(70);
    const uint64_t power = uint64_t{1} << (choice < 8 ? below(64) : pick(std::array{31, 31, 32, 62, 63}));
    return (below(4) == 0 ? 0 - power : power) - below(2);
  }

  float real() {
    if (below(2) == 0) return static_cast<float>(static_cast<int64_t>(integer_near(1)));
    if (below(2) == 0) return std::ldexp(1.0F, static_cast<int>(below(80)) - 40);
    return pick(std::array{NAN, INFINITY, -INFINITY, -0.0F, 0.3F, 1.5F, 1e-45F, 1e-30F, 3e38F, -3e38F});
  }

  void change(Field& root, std::initializer_list<Kind> kinds, void (Mutator::*how)(Place)) {
    const std::vector<Place> places = places_of(root, kinds);
    if (!places.empty()) (this->*how)(pick(places));
  }

  void change_number(Place place) {
    Field& field = place.field();
    field.value = field.kind == Kind::real ? std::bit_cast<uint32_t>(real()) : integer_near(field.value);
  }

  void change_element(Place place) {
    std::string& bytes = place.field().bytes;
    const DataType type = type_of(*place.parent);
    const size_t width = size_of(type);
    if (width == 0 || bytes.size() < width) return;
    char* const element = &bytes[below(bytes.size() / width) * width];
    uint64_t bits = 0;
    std::memcpy(&bits, element, width);
    bits = integer_near(bits);
    if (type == DataType::float32) bits = std::bit_cast<uint32_t>(real());
    if (type == DataType::float64) bits = std::bit_cast<uint64_t>(static_cast<double>(real()));
    std::memcpy(element, &bits, width);
  }

  /// Gives all sizes, or types, that are equal another value, so that the tensors still suit each other.
  void change_everywhere(Field& root, Kind kind) {
    const std::vector<Place> places = places_of(root, {kind});
    if (places.empty()) return;
    const uint64_t old = pick(places).field().value,
                   value = kind == Kind::size ? integer_near(old) : 1 + below(16);
    for (const Place place : places) {
      if (place.field().value == old) place.field().value = value;
    }
  }

  /// libFuzzer knows what the reader has compared strings with.
  void change_blindly(Place place) {
    if (place.field().wire != 2) return change_number(place);
    std::string& bytes = place.field().bytes;
    const size_t size = bytes.size();
    bytes.resize(size + 16);
    bytes.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(bytes.data()), size, bytes.size()));
  }

  void rearrange(Place place) {
    std::vector<Field>& fields = place.parent->children;
    const auto position = fields.begin() + static_cast<ptrdiff_t>(place.index);
    const size_t choice = below(7);
    if (choice < 2) {
      fields.erase(position);
    } else if (choice < 4) {
      fields.insert(position, below(8) == 0 ? below(12) : 1, Field(*position));
    } else if (choice < 6) {
      std::swap(*position, fields[below(fields.size())]);
    } else {
      *position = {position->number, position->wire, position->kind};
    }
  }

  std::minstd_rand random_;
};

Field parse(const uint8_t* data, size_t size) {
  return parse_model({reinterpret_cast<const char*>(data), size});
}

size_t write(const Field& root, uint8_t* out, size_t max_size) {
  return encode(root).copy(reinterpret_cast<char*>(out), max_size);
}

}  // namespace
}  // namespace plait::fuzz

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  using namespace plait::fuzz;
  Mutator mutator(seed);
  if (mutator.below(32) == 0) return LLVMFuzzerMutate(data, size, max_size);
  Field root = parse(data, size);
  mutator.mutate(root);
  if (mutator.below(32) != 0) fit_data(root);
  return write(root, data, max_size);
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t* first, size_t first_size, const uint8_t* second,
                                 size_t second_size, uint8_t* out, size_t max_size, unsigned seed) {
  using namespace plait::fuzz;
  Mutator mutator(seed);
  Field root = parse(first, first_size), other = parse(second, second_size);
  // libFuzzer crosses as often as it mutates, and most crosses do not load.
  const size_t choice = mutator.below(6);
  if (choice == 0) mutator.chain(root, other);
  if (choice == 1) mutator.graft(root, other);
  if (choice > 1) mutator.mutate(root);
  fit_data(root);
  return write(root, out, max_size);
}
