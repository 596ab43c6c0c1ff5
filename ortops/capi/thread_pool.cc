#include "capi/thread_pool.h"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

#ifndef _WIN32
#include <pthread.h>
#endif

namespace ortops::capi {
namespace {

class ThreadPool {
 public:
  // Returns false if another caller has the pool.
  bool try_run(size_t count, Context::Task task, void* state) {
    const std::unique_lock<std::mutex> turn(caller_, std::try_to_lock);
    if (!turn) return false;
    for (; workers_ + 1 < count; ++workers_) std::thread([this] { serve(); }).detach();
    {
      const std::scoped_lock lock(mutex_);
      task_ = task;
      state_ = state;
      unclaimed_ = count;
      unfinished_ = count;
      ++round_;
    }
    for (size_t helper = 1; helper < count; ++helper) wake_.notify_one();
    take_tasks();
    while (unfinished_ > 0) std::this_thread::yield();
    return true;
  }

 private:
  void take_tasks() {
    for (std::unique_lock<std::mutex> lock(mutex_); unclaimed_ > 0; lock.lock()) {
      const size_t index = --unclaimed_;
      const Context::Task task = task_;
      void* const state = state_;
      lock.unlock();
      task(state, index);
      --unfinished_;
    }
  }

  [[noreturn]] void serve() {
    for (;;) {
      const uint64_t seen = round_;
      take_tasks();
      // An operator's rounds follow each other closely, and waking from sleep is slow.
      const auto patience = std::chrono::steady_clock::now() + std::chrono::microseconds(200);
      while (round_ == seen && std::chrono::steady_clock::now() < patience) {
        std::this_thread::yield();
      }
      std::unique_lock<std::mutex> lock(mutex_);
      wake_.wait(lock, [&] { return round_ != seen; });
    }
  }

  std::mutex caller_;
  size_t workers_ = 0;

  std::mutex mutex_;
  std::condition_variable wake_;
  Context::Task task_ = nullptr;
  void* state_ = nullptr;
  size_t unclaimed_ = 0;
  std::atomic<size_t> unfinished_{0};
  std::atomic<uint64_t> round_{0};
};

// Never deleted, since its threads outlive static objects.
ThreadPool* shared_pool = new ThreadPool;  // NOLINT(*-non-const-global-variables,*-initialization)

#ifndef _WIN32
// A forked child has none of the threads, and may have inherited locked mutexes.
// NOLINTNEXTLINE(bugprone-throwing-static-initialization)
[[maybe_unused]] const int kForkHandler =
    pthread_atfork(nullptr, nullptr, [] { shared_pool = new ThreadPool; });
#endif

}  // namespace

void run_on_pool(size_t count, Context::Task task, void* state) {
  if (shared_pool->try_run(count, task, state)) return;
  for (size_t index = 0; index < count; ++index) task(state, index);
}

}  // namespace ortops::capi
