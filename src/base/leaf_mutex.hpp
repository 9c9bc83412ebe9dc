// A mutex that is safe to hold while another thread forks: the child always finds it unlocked.
#pragma once

namespace plait {

/// While holding one, take no other lock and run no callback or foreign destructor; allocating is fine. A
/// fork waits for every holder, and unrelated LeafMutexes may share one underlying lock.
class LeafMutex {
 public:
  void lock();
  void unlock();
};

}  // namespace plait
