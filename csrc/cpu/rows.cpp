#include "cpu/rows.h"

#include "cpu/k_nearest.h"
#include "cpu/parallel.h"

namespace pm {
namespace {

// Lane i of the result is the sum of the lanes of sums[i].
template <class T, int Half = kLanes<T> / 2>
PM_INLINE Vec<T> transposed_sums(Vec<T>* sums) {
  const auto upper = (lane_numbers<T>() & Half) != 0;
  PM_UNROLL
  for (int i = 0; i < Half; ++i) {
    const Vec<T> kept = upper ? sums[i + Half] : sums[i], passed = upper ? sums[i] : sums[i + Half];
    sums[i] = kept + swap_lanes<Half>(passed, std::make_index_sequence<kLanes<T>>{});
  }
  if constexpr (Half > 1) return transposed_sums<T, Half / 2>(sums);
  return sums[0];
}

template <class Measure, class T>
void search_range(const T* own, int64_t begin, int64_t end, const T* candidates, int count, int dim,
                  const Results<T>& results) {
  constexpr int kAtOnce = std::min(4, kLanes<T>), kColumns = 32;
  KNearest<T> holder(std::min(results.k, count));
  for (int64_t first = begin; first < end; first += kLanes<T>) {
    const int live = std::min<int64_t>(kLanes<T>, end - first);
    int32_t rows[kLanes<T>];
    for (int lane = 0; lane < kLanes<T>; ++lane) rows[lane] = first + std::min(lane, live - 1);
    holder.clear();
    for (int start = 0; start < count; start += kColumns) {
      // A few queries at a time stay in the nearest cache while the candidates pass.
      const int columns = std::min(kColumns, count - start);
      Vec<T> sums[kColumns][kLanes<T>];
      for (int lane = 0; lane < kLanes<T>; lane += kAtOnce) {
        const T* queries[kAtOnce];
        for (int i = 0; i < kAtOnce; ++i) queries[i] = own + int64_t(rows[lane + i]) * dim;
        for (int column = 0; column < columns; ++column) {
          Vec<T> some[kAtOnce] = {};
          if (lane < live)
            accumulate_rows<Measure>(queries, candidates + int64_t(start + column) * dim, dim,
                                     some);
          for (int i = 0; i < kAtOnce; ++i) sums[column][lane + i] = some[i];
        }
      }
      for (int column = 0; column < columns; ++column) {
        const Vec<T> measures = transposed_sums<T>(sums[column]);
        if (holder.wants(measures, start + column))
          holder.push(measures, splat<Int<T>>(start + column));
      }
    }
    holder.write(rows, live, results);
  }
}

}  // namespace

template <class T>
void search_rows(const T* const points[2], const int counts[2], int dim, int side,
                 const Results<T>& results, int threads) {
  const int64_t share = round_up(ceil_div(counts[side], threads > 1 ? 4 * threads : 1), kLanes<T>);
  parallel_ranges(threads, counts[side], share, [&](int64_t begin, int64_t end) {
    with_measure(results.distance, [&](auto measure) {
      search_range<decltype(measure)>(points[side], begin, end, points[1 - side], counts[1 - side],
                                      dim, results);
    });
  });
}

template void search_rows(const float* const[2], const int[2], int, int, const Results<float>&,
                          int);
template void search_rows(const double* const[2], const int[2], int, int, const Results<double>&,
                          int);

}  // namespace pm
