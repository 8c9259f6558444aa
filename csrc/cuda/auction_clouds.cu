// A block per cloud gives each point its key, one device-wide sort orders all the clouds, and a
// warp per tile gathers its points.
#include "cuda/auction_clouds.cuh"

#include <algorithm>

#include "common/curve.h"
#include "cuda/runtime.cuh"
#include "cuda/sort.cuh"

namespace pm::cuda {
namespace {

constexpr int kThreads = 256, kAxisBits = 10, kCodeBits = 3 * kAxisBits;

// The sort is stable, so padding, with the last code, stays behind every point.
template <class T>
__global__ void __launch_bounds__(kThreads)
    write_keys(const Clouds<T> clouds, bool* spoiled, uint64_t* keys, uint32_t* rows) {
  const int64_t cloud = blockIdx.x;
  const T* const points = clouds.cloud(cloud);
  const bool bad = __syncthreads_or(finds_spoiled(clouds, cloud));
  const int length = bad ? 0 : clouds.length(cloud), axes = min(clouds.dim, 3);
  if (threadIdx.x == 0) spoiled[cloud] = bad;

  const auto offset = [&](int row, int axis) {
    return axis < axes ? double(points[int64_t(row) * clouds.dim + axis]) - points[axis] : 0;
  };
  double below[3], extent = 0;
  PM_UNROLL
  for (int axis = 0; axis < 3; ++axis) {
    below[axis] = max_over(length, [&](int row) { return -offset(row, axis); });
    const double above = max_over(length, [&](int row) { return offset(row, axis); });
    extent = ::fmax(extent, below[axis] + above);
  }
  constexpr double kLastCell = (1 << kAxisBits) - 1;
  for (int row = threadIdx.x; row < clouds.size; row += kThreads) {
    uint32_t code = (1u << kCodeBits) - 1;
    if (row < length) {
      uint32_t cell[3];
      PM_UNROLL
      for (int axis = 0; axis < 3; ++axis) {  // fmin drops the NaN of an extent of 0 or infinity
        cell[axis] = uint32_t(::fmin((offset(row, axis) + below[axis]) / extent, 1.) * kLastCell);
      }
      code = axes == 1   ? cell[0]
             : axes == 2 ? hilbert_code(cell, 2, kAxisBits)
                         : hilbert_code(cell, 3, kAxisBits);
    }
    keys[cloud * clouds.size + row] = uint64_t(cloud) << kCodeBits | code;
    rows[cloud * clouds.size + row] = row;
  }
}

template <class T>
__global__ void __launch_bounds__(kThreads)
    gather_tiles(const Clouds<T> clouds, const uint32_t* rows, const AuctionClouds<T> laid_out) {
  const int64_t slot = thread_in_grid();
  const int64_t cloud = slot / laid_out.first.padded;
  if (cloud >= clouds.count || laid_out.spoiled[cloud]) return;
  const int point = int(slot % laid_out.first.padded), length = clouds.length(cloud);
  if (point >= round_up(length, kWarp)) return;

  const AuctionCloud<T> out = laid_out.cloud(cloud);
  Spot<T> spot{{}, int(rows[cloud * clouds.size + min(point, length - 1)])}, low{}, high{};
  const T* const row = clouds.cloud(cloud) + int64_t(spot.row) * clouds.dim;
  PM_UNROLL
  for (int axis = 0; axis < 3; ++axis) {
    if (axis < clouds.dim) spot.axes[axis] = row[axis];
    low.axes[axis] = warp_min(spot.axes[axis]);
    high.axes[axis] = warp_max(spot.axes[axis]);
  }
  out.spots[point] = spot;
  for (int axis = 3; axis < clouds.dim; ++axis) out.further(point, axis) = row[axis];
  if (point % kWarp == 0) {
    out.corner(point / kWarp, false) = low, out.corner(point / kWarp, true) = high;
  }
}

}  // namespace

template <class T>
AuctionClouds<T> lay_out_for_auction(const Context& context, Scratch& scratch,
                                     const Clouds<T>& clouds) {
  const int padded = round_up(clouds.size, kWarp);
  const int64_t slots = clouds.count * padded;
  const AuctionClouds<T> laid_out{
      {scratch.take<Spot<T>>(slots), scratch.take<Spot<T>>(slots / kWarp * 2),
       scratch.take<T>(slots * std::max(clouds.dim - 3, 0)), padded, clouds.dim},
      scratch.take<bool>(clouds.count)};
  const Sorter sorter(scratch, clouds.count * clouds.size);
  launch(context, write_keys<T>, {clouds.count, kThreads}, clouds, laid_out.spoiled, sorter.keys,
         sorter.values);
  if (slots > 0) sorter.sort(context, scratch, kCodeBits + bits_for(clouds.count));
  launch(context, gather_tiles<T>, grid_of(slots, kThreads), clouds, sorter.sorted_values,
         laid_out);
  return laid_out;
}

template AuctionClouds<float> lay_out_for_auction(const Context&, Scratch&, const Clouds<float>&);
template AuctionClouds<double> lay_out_for_auction(const Context&, Scratch&, const Clouds<double>&);

}  // namespace pm::cuda
