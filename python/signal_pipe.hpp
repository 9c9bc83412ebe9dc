// Tells the main thread that a signal has come, without the GIL. Waiting for the GIL to ask Python would
// stall a run for as long as another thread held it.
#pragma once

namespace plait::python {

/// While it lives, Python's signal handler writes to a pipe of plait's, as under `signal.set_wakeup_fd`. What
/// arrives is passed on to the descriptor that the program had set, such as asyncio's. It is made and
/// destroyed with the GIL, on the main thread.
class SignalPipe {
 public:
  static bool is_main_thread();

  SignalPipe();
  ~SignalPipe();
  SignalPipe(const SignalPipe&) = delete;
  SignalPipe& operator=(const SignalPipe&) = delete;

  /// True if a signal may have come since the last call.
  bool drain() const;

 private:
  int read_end_ = -1, write_end_ = -1;  // without a pipe, `drain` is always true
  int outer_ = -1;
};

}  // namespace plait::python
