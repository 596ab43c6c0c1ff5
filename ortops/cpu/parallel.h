#pragma once

#include <atomic>
#include <cstdint>
#include <exception>

#include "core/context.h"
#include "cpu/cost_model.h"

namespace ortops::cpu {

inline int threads_for(double cycles, const Context& context) {
  const double worth = cycles / price(Strategy::kThreads, costs().thread_cycles);
  return int(clamped(worth, 1.0, double(context.threads())));
}

inline int64_t tasks_for(int64_t threads) {
  return threads > 1 ? threads * int64_t(costs().tasks_per_thread) : 1;
}

// Hands tasks 0 to count - 1, in order, to up to `threads` workers. Each thread that gets a task
// calls `make_worker` once, so scratch is allocated only by threads that really exist.
template <class MakeWorker>
void run_workers(Context& context, int threads, int64_t count, const MakeWorker& make_worker) {
  struct Shared {
    const MakeWorker& make_worker;
    int64_t count;
    std::atomic<int64_t> next{0};
    std::atomic<bool> failed{false};
    std::exception_ptr error = nullptr;
  } shared{make_worker, count};

  const Context::Task work = [](void* state, size_t /*index*/) {
    auto& queue = *static_cast<Shared*>(state);
    // An exception that reaches ONNX Runtime's pool hangs or ends the process.
    try {
      int64_t task = queue.next++;
      if (task >= queue.count) return;
      auto worker = queue.make_worker();
      for (; task < queue.count; task = queue.next++) worker(task);
    } catch (...) {
      queue.next = queue.count;
      if (!queue.failed.exchange(true)) queue.error = std::current_exception();
    }
  };
  const int64_t workers = lesser<int64_t>(threads, count);
  if (workers > 1) note(Strategy::kThreads);
  workers > 1 ? context.parallel_for(size_t(workers), work, &shared) : work(&shared, 0);
  if (shared.error) std::rethrow_exception(shared.error);
}

// Calls body(begin, end) on ranges that cover `count` items, each of about `cycles` cycles.
template <class Body>
void for_each_range(Context& context, int64_t count, double cycles, const Body& body) {
  if (count == 0) return;
  const int threads = threads_for(double(count) * cycles, context);
  const int64_t size = ceil_div(count, tasks_for(threads));
  run_workers(context, threads, ceil_div(count, size), [&] {
    return [&](int64_t task) { body(task * size, lesser((task + 1) * size, count)); };
  });
}

template <class Body>
void for_each_index(Context& context, int64_t count, double cycles, const Body& body) {
  for_each_range(context, count, cycles, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) body(index);
  });
}

inline void fill_with_zeros(const Tensor& tensor, Context& context) {
  for_each_range(context, int64_t(tensor.bytes()), costs().written_byte_cycles,
                 [&](int64_t begin, int64_t end) {
                   memset(tensor.as<char>() + begin, 0, size_t(end - begin));
                 });
}

}  // namespace ortops::cpu
