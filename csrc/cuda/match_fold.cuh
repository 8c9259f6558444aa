// Sums and maxima over a pair's points, by a whole block. The order of the additions does not
// depend on the block's size, so a pair's result does not depend on the batch around it.
#pragma once

#include "cuda/warp.cuh"

namespace pm::cuda {

constexpr int kFoldStride = kWarp * kWarp;

// In the precision of its argument.
template <class V>
PM_DEVICE V lane_sum(V value) {
  return warp_fold(value, [](V a, V b) { return a + b; });
}

// Each thread of the block looks at its share of the cloud.
template <class T>
PM_DEVICE bool finds_spoiled(const Clouds<T>& clouds, int64_t cloud) {
  const int64_t count = int64_t(clouds.length(cloud)) * clouds.dim;
  bool bad = !clouds.possible(cloud);
  for (int64_t i = threadIdx.x; i < count; i += blockDim.x) {
    bad |= !(Math<T>::abs(clouds.cloud(cloud)[i]) < kInfinity<T>);
  }
  return bad;
}

// The most roundings that a term of sum_over(count, ...) passes through.
PM_INLINE int fold_additions(int count) { return ceil_div(count, kFoldStride) + 10; }

template <class Term, class Combine>
PM_DEVICE double fold(int count, Term term, Combine combine) {
  __shared__ double partial[kWarp];
  const int lane = lane_index(), rows = min(kWarp, ceil_div(count, kWarp));
  for (int row = warp_in_block(); row < rows; row += blockDim.x / kWarp) {
    double total = 0;
#pragma unroll 1
    for (int i = row * kWarp + lane; i < count; i += kFoldStride) total = combine(total, term(i));
    total = warp_fold(total, combine);
    if (lane == 0) partial[row] = total;
  }
  __syncthreads();
  const double total = warp_fold(lane < rows ? partial[lane] : 0, combine);
  __syncthreads();
  return total;
}

// Every thread of the block calls these, and gets the result.
template <class Term>
PM_DEVICE double sum_over(int count, Term term) {
  return fold(count, term, [](double a, double b) { return a + b; });
}

// At least 0.
template <class Term>
PM_DEVICE double max_over(int count, Term term) {
  return fold(count, term, [](double a, double b) { return ::fmax(a, b); });
}

}  // namespace pm::cuda
