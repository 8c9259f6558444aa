// Measures between points in many dimensions, with the lanes along the axes of the caller's rows.
#pragma once

#include "cpu/results.h"

namespace pm {

// Adds up each query's differences from one candidate, lane by lane. `dim` is at least kLanes<T>.
template <class Measure, int N, class T>
PM_INLINE void accumulate_rows(const T* const (&queries)[N], const T* candidate, int dim,
                               Vec<T> (&sums)[N]) {
  // The last vector overlaps the one before it, and leaves out the lanes that they share.
  const int last = dim - kLanes<T>;
  const auto fresh = lane_numbers<T>() >= round_up(last, kLanes<T>) - last;
  PM_UNROLL
  for (int i = 0; i < N; ++i)
    sums[i] = Measure::first(fresh ? load(queries[i] + last) - load(candidate + last) : Vec<T>{});
  for (int64_t axis = 0; axis < last; axis += kLanes<T>) {
    const Vec<T> some = load(candidate + axis);
    PM_UNROLL
    for (int i = 0; i < N; ++i) sums[i] = Measure::next(sums[i], some - load(queries[i] + axis));
  }
}

// Brute force with no copy of either cloud. Writes the first min(k, candidates) ranks of every
// point of `side`. Neither cloud may be empty.
template <class T>
void search_rows(const T* const points[2], const int counts[2], int dim, int side,
                 const Results<T>& results, int threads);

}  // namespace pm
