// One run, from onnxruntime's values to plait's tensors and back.
#pragma once

#include "session.hpp"

namespace plait::ort {

class Request {
 public:
  /// `settings` may be null.
  Request(Session session, const RunSettings* settings);

  void add_input(std::string_view name, const Value& value);
  /// If `target` holds something, the result is written there, and must have its type and shape.
  void add_output(std::string_view name, Value target);

  /// The results, in the order in which they were added.
  std::vector<Value> run();
  /// Copies the inputs. `on_done` must keep the request alive, and may call `results`.
  void start(std::function<void(const Future&)> on_done);
  std::vector<Value> results(const Outputs& outputs) const;

 private:
  RunOptions prepare();
  bool can_write_in_place(size_t index) const;

  Session session_;
  Flag is_terminated_;
  std::vector<Input> inputs_, in_place_;
  std::vector<size_t> wanted_;
  std::vector<Value> targets_;
};

}  // namespace plait::ort
