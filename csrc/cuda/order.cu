// A block per cloud lays a grid over a sample of its points, a thread per point makes a key of
// (cloud, Hilbert code), and one device-wide sort orders all the clouds.
//
// The host cannot ask where points crowd and sort those again, as the CPU does. So each axis is
// warped instead: a gap between samples takes no more cells than a few times their usual spacing
// does. That draws far clusters and outliers in, and leaves an even cloud nearly as it is.
#include "cuda/order.cuh"

#include <algorithm>

#include "common/curve.h"
#include "cuda/sort.cuh"
#include "cuda/warp.cuh"

namespace pm::cuda {
namespace {

constexpr int kThreads = 256, kSample = 128;
constexpr int kMostAxisBits = 24;  // places are floats
constexpr int kSpacingsPerUnit = 4;

// A sample's coordinate on one axis, and where the warp puts it.
template <class T>
struct Knot {
  T at;
  float place;
};

template <class T>
struct Frame {
  T unit;      // a gap much shorter than this keeps its length
  float span;  // the highest place of any knot

  // From 0 to 1.
  PM_DEVICE float squeezed(T gap) const { return __fdividef(ratio(gap), 1 + ratio(gap)); }
  PM_DEVICE float ratio(T gap) const { return min(float(gap / unit), 1e30f); }
  // The places that are left for the points beyond the sample, at each end.
  PM_DEVICE float margin() const { return max(span / 8, 1.f); }
};

// The clouds to sort, y's numbered after x's.
template <class T>
struct Roster {
  Clouds<T> sides[2];
  Frame<T>* frames;  // (clouds)
  Knot<T>* knots;    // (clouds, axes, most_knots), ascending
  int most_knots;
};

// This thread's rank among the first `count` threads' values.
template <class T>
PM_DEVICE int rank_among(const T* values, int count) {
  const int me = threadIdx.x;
  int rank = 0;
  for (int other = 0; other < count; ++other) {
    rank += precedes(values[other], other, values[me], me);
  }
  return rank;
}

// The lower quartile of the distances from each sample to the nearest one that differs from it.
template <class T, int D>
PM_DEVICE T usual_spacing(const T (&sample)[D][kSample], int count) {
  __shared__ T spacings[kSample], quartile;
  const int me = threadIdx.x;
  T nearest = kInfinity<T>;
  for (int other = 0; other < count; ++other) {
    T apart = 0;
    PM_UNROLL
    for (int a = 0; a < D; ++a) apart = max(apart, Math<T>::abs(sample[a][other] - sample[a][me]));
    if (apart > 0) nearest = min(nearest, apart);
  }
  spacings[me] = nearest;
  __syncthreads();
  if (me < count && rank_among(spacings, count) == count / 4) quartile = nearest;
  __syncthreads();
  return quartile < kInfinity<T> ? quartile : 1;
}

template <class T, int D>
__global__ void __launch_bounds__(kSample) frame_clouds(const __grid_constant__ Roster<T> roster) {
  __shared__ T sample[D][kSample], sorted[kSample];
  __shared__ float steps[kSample];
  const int side = blockIdx.x >= roster.sides[0].count;
  const Clouds<T>& clouds = roster.sides[side];
  const int64_t cloud = blockIdx.x - side * roster.sides[0].count;
  const int me = threadIdx.x, length = clouds.length(cloud), count = min(length, kSample);
  if (count == 0) return;
  // An even stride could fall in step with a pattern in the rows.
  const int64_t row = (int64_t(me) * length + __umulhi(me * 0x9E3779B1u, length)) / count;
  PM_UNROLL
  for (int axis = 0; axis < D; ++axis) {
    const T value = me < count ? clouds.cloud(cloud)[row * clouds.dim + axis] : 0;
    sample[axis][me] = isfinite(value) ? value : 0;
  }
  __syncthreads();

  Frame<T> frame{kSpacingsPerUnit * usual_spacing(sample, count), 0};
  for (int axis = 0; axis < D; ++axis) {
    if (me < count) sorted[rank_among(sample[axis], count)] = sample[axis][me];
    __syncthreads();
    const T at = sorted[min(me, count - 1)];
    steps[me] = me > 0 && me < count ? frame.squeezed(at - sorted[me - 1]) : 0;
    __syncthreads();
    float place = 0;
    for (int i = 0; i <= min(me, count - 1); ++i) place += steps[i];
    frame.span = max(frame.span, place);
    if (me < count) {
      roster.knots[(int64_t(blockIdx.x) * D + axis) * roster.most_knots + me] = {at, place};
    }
  }
  if (me == count - 1) roster.frames[blockIdx.x] = frame;
}

// From 0 to 1. A long gap gives a third of its places to the surroundings of each end, where the
// rest of that sample's cluster lies, and spreads the last third evenly.
template <class T>
PM_DEVICE float warped(T at, const Frame<T>& frame, const Knot<T>* knots, int count) {
  int below = 0;
  PM_UNROLL
  for (int step = kSample / 2; step > 0; step /= 2) {
    if (below + step < count && knots[below + step].at <= at) below += step;
  }
  const Knot<T> low = knots[below];
  const float margin = frame.margin();
  float offset;
  if (at <= low.at || below == count - 1) {
    const float outside = margin * frame.squeezed(Math<T>::abs(at - low.at) / margin);
    offset = at < low.at ? -outside : outside;
  } else {
    const T high = knots[below + 1].at;
    const float whole = frame.squeezed(high - low.at), share = (at - low.at) / (high - low.at);
    offset = (frame.squeezed(at - low.at) + whole - frame.squeezed(high - at) + whole * share) / 3;
  }
  return __fdividef(margin + low.place + offset, frame.span + 2 * margin);
}

// Padding gets the last code, and the stable sort leaves it where it was.
template <class T, int D>
__global__ void key_points(const __grid_constant__ Roster<T> roster, int bits,
                           const Sorter sorter) {
  const int64_t key = thread_in_grid(), x_keys = roster.sides[0].count * roster.sides[0].size;
  if (key >= sorter.count) return;
  const int side = key >= x_keys;
  const Clouds<T>& clouds = roster.sides[side];
  const int64_t flat = key - side * x_keys, cloud = flat / clouds.size;
  const int64_t number = cloud + side * roster.sides[0].count;
  const int row = int(flat - cloud * clouds.size), length = clouds.length(cloud);
  uint64_t code = (uint64_t(1) << (D * bits)) - 1;
  if (row < length) {
    const Frame<T> frame = roster.frames[number];
    const float cells = float(1 << bits);
    uint64_t cell[D];
    PM_UNROLL
    for (int axis = 0; axis < D; ++axis) {
      const float place =
          warped(clouds.points[flat * clouds.dim + axis], frame,
                 roster.knots + (number * D + axis) * roster.most_knots, min(length, kSample));
      cell[axis] = unsigned(min(max(place * cells, 0.f), cells - 1));  // max drops a NaN
    }
    code = hilbert_code(cell, D, bits);
    code ^= code >> 32;  // the step from Gray code that 32 bits do not need
  }
  sorter.keys[key] = uint64_t(number) << (D * bits) | code;
  sorter.values[key] = row;
}

// Calls body(std::integral_constant<int, axes>{}).
template <int D = kMostCurveAxes, class Body>
void with_axes(int axes, Body body) {
  if constexpr (D > 1) {
    if (axes < D) return with_axes<D - 1>(axes, body);
  }
  body(std::integral_constant<int, D>{});
}

}  // namespace

template <class T>
Order sort_along_curve(const Context& context, Scratch& scratch, const Clouds<T> (&sides)[2],
                       int axes, int bits) {
  const auto& [x, y] = sides;
  const int64_t y_count = coincide(x, y) ? 0 : y.count, clouds = x.count + y_count;
  const int most_knots = std::min(std::max(x.size, y.size), kSample);
  const int axis_bits = std::min(bits / axes, kMostAxisBits);
  const Roster<T> roster{{x, y},
                         scratch.take<Frame<T>>(clouds),
                         scratch.take<Knot<T>>(clouds * axes * most_knots),
                         most_knots};
  const Sorter sorter(scratch, x.count * x.size + y_count * y.size);
  with_axes(axes, [&](auto constant) {
    constexpr int D = decltype(constant)::value;
    launch(context, frame_clouds<T, D>, {clouds, kSample}, roster);
    launch(context, key_points<T, D>, grid_of(sorter.count, kThreads), roster, axis_bits, sorter);
  });
  sorter.sort(context, scratch, bits_for(clouds) + axes * axis_bits);
  return {{sorter.sorted_values, sorter.sorted_values + (y_count ? x.count * x.size : 0)}};
}

template Order sort_along_curve(const Context&, Scratch&, const Clouds<float> (&)[2], int, int);
template Order sort_along_curve(const Context&, Scratch&, const Clouds<double> (&)[2], int, int);

}  // namespace pm::cuda
