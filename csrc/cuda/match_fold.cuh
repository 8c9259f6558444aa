// Sums and maxima over a pair's points, by a whole block. The order of the additions does not
// depend on the block's size, so a pair's result does not depend on the batch around it.
#pragma once

#include "common/problem.h"

namespace pm::cuda {

constexpr int kWarp = 32, kFoldStride = kWarp * kWarp;
constexpr unsigned kAllLanes = ~0u;

template <class V, class Combine>
__device__ __forceinline__ V across_lanes(V value, Combine combine) {
  for (int step = kWarp / 2; step > 0; step /= 2) {
    value = combine(value, __shfl_xor_sync(kAllLanes, value, step));
  }
  return value;
}

template <class V>
__device__ __forceinline__ V lane_sum(V value) {
  return across_lanes(value, [](V a, V b) { return a + b; });
}

// Each thread of the block looks at its share of the cloud.
template <class T>
__device__ __forceinline__ bool finds_spoiled(const Clouds<T>& clouds, int64_t cloud) {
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
__device__ __forceinline__ double fold(int count, Term term, Combine combine) {
  __shared__ double partial[kWarp];
  const int lane = threadIdx.x % kWarp, rows = min(kWarp, ceil_div(count, kWarp));
  for (int row = threadIdx.x / kWarp; row < rows; row += blockDim.x / kWarp) {
    double total = 0;
#pragma unroll 1
    for (int i = row * kWarp + lane; i < count; i += kFoldStride) total = combine(total, term(i));
    total = across_lanes(total, combine);
    if (lane == 0) partial[row] = total;
  }
  __syncthreads();
  const double total = across_lanes(lane < rows ? partial[lane] : 0, combine);
  __syncthreads();
  return total;
}

// Every thread of the block calls these, and gets the result.
template <class Term>
__device__ __forceinline__ double sum_over(int count, Term term) {
  return fold(count, term, [](double a, double b) { return a + b; });
}

// At least 0.
template <class Term>
__device__ __forceinline__ double max_over(int count, Term term) {
  return fold(count, term, [](double a, double b) { return ::fmax(a, b); });
}

}  // namespace pm::cuda
