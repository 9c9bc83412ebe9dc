#include "engine/pool/worker_thread.hpp"

#include <sys/prctl.h>

#include <condition_variable>
#include <csignal>
#include <mutex>
#include <system_error>

#include "base/error.hpp"
#include "base/thread_registry.hpp"
#include "engine/pool/cpu_limits.hpp"

namespace plait {
namespace {

// A new thread inherits its maker's mask, which leaves no moment in which it could take a signal.
class ScopedSignalMask {
 public:
  explicit ScopedSignalMask(Signals signals) {
    sigset_t blocked;
    signals == Signals::blocked ? sigfillset(&blocked) : sigemptyset(&blocked);
    // A blocked fault would kill the process without reaching the host's crash handler.
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS}) sigdelset(&blocked, fault);
    pthread_sigmask(SIG_BLOCK, &blocked, &outer_);
  }
  ~ScopedSignalMask() { pthread_sigmask(SIG_SETMASK, &outer_, nullptr); }

 private:
  sigset_t outer_{};
};

}  // namespace

std::thread start_worker_thread(const std::string& name, Signals signals, std::function<void()> body) {
  std::mutex mutex;  // guards `ready`
  std::condition_variable became_ready;
  bool ready = false;
  std::thread thread;
  try {
    const ScopedSignalMask mask(signals);
    thread = std::thread([&, body = std::move(body)] {
      prctl(PR_SET_NAME, name.c_str());
      adopt_process_affinity();
      register_thread(name);
      {
        const std::lock_guard lock(mutex);
        ready = true;
        became_ready.notify_one();
      }
      body();
    });
  } catch (const std::system_error& error) {
    fail<LimitError>("cannot start the thread {}: {}", name, error.what());
  }
  std::unique_lock lock(mutex);
  became_ready.wait(lock, [&] { return ready; });
  return thread;
}

}  // namespace plait
