// Loops over threads. Work is cut into pieces that do not depend on the thread count wherever the
// cut could change a result. Without OpenMP everything runs on the calling thread.
#pragma once

#include <algorithm>
#include <exception>

#include "common/math.h"
#include "cpu/buffer.h"

namespace pm {

// Calls body(i) for each i below count, in any order.
template <class Body>
void parallel_for(int threads, int64_t count, Body&& body) {
  // Kept out of line, so that the serial and the parallel loop share one copy of a large body.
  const auto call = [&](int64_t i) __attribute__((noinline)) { body(i); };
#ifdef _OPENMP
  if (threads > 1 && count > 1) {
    std::exception_ptr failure;
    const int64_t step = std::max<int64_t>(1, count / (64 * threads));
#pragma omp parallel for num_threads(threads) schedule(dynamic, step)
    for (int64_t i = 0; i < count; ++i) {
      try {
        call(i);
      } catch (...) {
#pragma omp critical(pointmetrics_failure)
        failure = std::current_exception();
      }
    }
    if (failure) std::rethrow_exception(failure);
    return;
  }
#endif
  for (int64_t i = 0; i < count; ++i) call(i);
}

// Calls body(begin, end) on consecutive ranges of `grain` items.
template <class Body>
void parallel_ranges(int threads, int64_t count, int64_t grain, Body&& body) {
  parallel_for(threads, ceil_div(count, grain),
               [&](int64_t i) { body(i * grain, std::min(count, (i + 1) * grain)); });
}

// Calls body(i, threads for it) for jobs that can use threads themselves. While there are enough to
// go round, or when they are too small to split, each gets one thread; the rest get all in turn.
template <class Body>
void parallel_jobs(int threads, int64_t count, bool worth_splitting, Body&& body) {
  const auto call = [&](int64_t i, int share) __attribute__((noinline)) { body(i, share); };
  const int64_t whole = worth_splitting && count < 8 * threads ? count - count % threads : count;
  parallel_for(threads, whole, [&](int64_t i) { call(i, 1); });
  for (int64_t i = whole; i < count; ++i) call(i, threads);
}

}  // namespace pm
