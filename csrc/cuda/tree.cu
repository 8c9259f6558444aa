// Builds the trees of both sides with one sort.
//
// A block per cloud frames the bulk of a sample of its points; a thread per point makes a key of
// (cloud, Hilbert code); after the sort a warp per tile gathers points and boxes them, and a warp
// per node boxes each level above. The frame affects speed only.
#include "cuda/tree.cuh"

#include "common/curve.h"
#include "cuda/paths.cuh"
#include "cuda/sort.cuh"

namespace pm::cuda {
namespace {

constexpr int kThreads = 256, kSample = 128, kTrimmed = 2;
constexpr int kMostQuartiles = 16;  // the frame's radius, in distances from median to quartile

template <class T, int D>
struct Frame {
  T centre[D], radius;
};

// The clouds to sort, y's numbered after x's.
template <class T>
struct Roster {
  struct Entry {
    int side;
    int64_t cloud, first_key;
  };

  Clouds<T> sides[2];

  PM_INLINE int64_t count() const { return sides[0].count + sides[1].count; }
  PM_DEVICE Entry operator[](int64_t number) const {
    const int64_t x_count = sides[0].count;
    if (number < x_count) return {0, number, number * sides[0].size};
    return {1, number - x_count, x_count * sides[0].size + (number - x_count) * sides[1].size};
  }
};

template <class T, int D>
__global__ void __launch_bounds__(kSample)
    frame_clouds(const __grid_constant__ Roster<T> roster, Frame<T, D>* frames) {
  __shared__ T sample[kSample], sorted[kSample];
  const auto entry = roster[blockIdx.x];
  const Clouds<T>& clouds = roster.sides[entry.side];
  const int me = threadIdx.x, length = clouds.length(entry.cloud);
  const T* point = clouds.cloud(entry.cloud) + int64_t(me) * length / kSample * clouds.dim;
  T quartile = 0, trimmed = 0, whole = 0;
  for (int axis = 0; axis < clouds.dim; ++axis) {
    const T mine = length > 0 && isfinite(point[axis]) ? point[axis] : 0;
    sample[me] = mine;
    __syncthreads();
    int rank = 0;
    for (int other = 0; other < kSample; ++other) rank += precedes(sample[other], other, mine, me);
    sorted[rank] = mine;
    __syncthreads();
    const T median = sorted[kSample / 2];
    const auto reach = [&](int skipped) {
      return max(median - sorted[skipped], sorted[kSample - 1 - skipped] - median);
    };
    quartile = max(quartile, reach(kSample / 4));
    trimmed = max(trimmed, reach(kTrimmed));
    whole = max(whole, reach(0));
    if (me == 0) frames[blockIdx.x].centre[axis] = median;
  }
  if (quartile > 0) trimmed = min(trimmed, kMostQuartiles * quartile);
  if (me == 0) frames[blockIdx.x].radius = trimmed > 0 ? trimmed : whole > 0 ? whole : 1;
}

// The frame fills the middle half of the grid and all space beyond is drawn into the rest, so far
// outliers cost the bulk no resolution. Axes past the cloud's own only lengthen the curve.
template <class T, int D>
PM_DEVICE uint64_t curve_code(const T* point, const Frame<T, D>& frame, int dim, int bits) {
  float offsets[D], norm = 1;
  PM_UNROLL
  for (int axis = 0; axis < D; ++axis) {
    offsets[axis] = axis < dim ? float((point[axis] - frame.centre[axis]) / frame.radius) : 0;
    norm = max(norm, fabsf(offsets[axis]));
  }
  const float cells = float(1 << bits), shrink = (2 - rsqrtf(norm)) / norm / 4;
  uint64_t cell[D];
  PM_UNROLL
  for (int axis = 0; axis < D; ++axis) {
    cell[axis] = unsigned(min(max((offsets[axis] * shrink + 0.5f) * cells, 0.f), cells - 1));
  }
  const uint64_t code = hilbert_code(cell, D, bits);
  return code ^ code >> 32;  // the step from Gray code that 32 bits do not need
}

// Padding gets the last code, and the stable sort leaves it where it was.
template <class T, int D>
__global__ void key_points(const __grid_constant__ Roster<T> roster, const Frame<T, D>* frames,
                           int bits, const Sorter sorter) {
  const int64_t key = thread_in_grid(), x_keys = roster.sides[0].count * roster.sides[0].size;
  if (key >= sorter.count) return;
  const int side = key >= x_keys;
  const Clouds<T>& clouds = roster.sides[side];
  const int64_t flat = key - side * x_keys, cloud = flat / clouds.size;
  const int64_t number = cloud + side * roster.sides[0].count;
  const int index = int(flat - cloud * clouds.size);
  const uint64_t code = index < clouds.length(cloud) ? curve_code(clouds.points + flat * clouds.dim,
                                                                  frames[number], clouds.dim, bits)
                                                     : (uint64_t(1) << (D * bits)) - 1;
  sorter.keys[key] = uint64_t(number) << (D * bits) | code;
  sorter.values[key] = index;
}

template <class T, int D>
PM_DEVICE Box<T, D> empty_box() {
  Box<T, D> box;
  PM_UNROLL
  for (int a = 0; a < D; ++a) box.low.at[a] = kInfinity<T>, box.high.at[a] = -kInfinity<T>;
  box.low.index = box.high.index = kNoIndex;
  return box;
}

template <class T, int D>
PM_DEVICE void store_union(Box<T, D> box, Box<T, D>* target) {
  PM_UNROLL
  for (int a = 0; a < D; ++a) {
    box.low.at[a] = warp_min(box.low.at[a]), box.high.at[a] = warp_max(box.high.at[a]);
  }
  box.low.index = warp_min(box.low.index);
  if (lane_index() == 0) *target = box;
}

// One launch boxes one level of both sides, a warp per box.
template <class T, int D>
__global__ void box_level(const __grid_constant__ Roster<T> roster,
                          const __grid_constant__ Forests<T, D> forests, int level, int64_t x_boxes,
                          int64_t all_boxes, const uint32_t* order) {
  if (warp_in_grid() >= all_boxes) return;
  const int side = warp_in_grid() >= x_boxes;
  const Forest<T, D>& forest = forests.of[side];
  const Clouds<T>& clouds = roster.sides[side];
  const int64_t flat = warp_in_grid() - side * x_boxes, cloud = flat / forest.boxes_at(level);
  const int node = int(flat - cloud * forest.boxes_at(level)), child = node * kWarp + lane_index();
  Box<T, D>* boxes = forest.boxes_of(cloud);
  Box<T, D> box = empty_box<T, D>();
  if (level == 0) {
    if (child < clouds.length(cloud)) {
      box.low.index = order[roster[cloud + side * roster.sides[0].count].first_key + child];
      const T* point = clouds.cloud(cloud) + int64_t(box.low.index) * clouds.dim;
      PM_UNROLL
      for (int a = 0; a < D; ++a) box.low.at[a] = box.high.at[a] = a < clouds.dim ? point[a] : 0;
    }
    forest.points_of(cloud)[child] = box.low;
  } else {
    for (int below = 0; below < level - 1; ++below) boxes += forest.boxes_at(below);
    if (child < forest.boxes_at(level - 1)) box = boxes[child];
    boxes += forest.boxes_at(level - 1);
  }
  store_union(box, boxes + node);
}

template <class T, int D>
Forest<T, D> allocate_forest(Scratch& scratch, const Clouds<T>& clouds) {
  Forest<T, D> forest{};
  forest.box_count = forest.tiles = ceil_div(clouds.size, kWarp);
  while (forest.boxes_at(forest.top) > kWarp) forest.box_count += forest.boxes_at(++forest.top);
  forest.points = scratch.take<Point<T, D>>(clouds.count * forest.tiles * kWarp);
  forest.boxes = scratch.take<Box<T, D>>(clouds.count * forest.box_count);
  return forest;
}

}  // namespace

template <class T, int D>
Forests<T, D> build_forests(const Context& context, Scratch& scratch, const Search<T>& search) {
  Roster<T> roster{{search.clouds[0], search.clouds[1]}};
  const Clouds<T>&x = roster.sides[0], &y = roster.sides[1];
  if (sides_coincide(search)) roster.sides[1].count = 0;
  Forests<T, D> forests{{allocate_forest<T, D>(scratch, x), allocate_forest<T, D>(scratch, y)}};
  if (y.count == 0) forests.of[1] = forests.of[0];

  // Enough cells for points on a surface, rounded up to the sort's passes of 8 bits.
  const int cloud_bits = bits_for(roster.count());
  const int wanted = cloud_bits + 3 * (bits_for(std::max(x.size, y.size)) / 2 + 4);
  const int bits = (std::min(round_up(wanted, 8), 63) - cloud_bits) / D;
  Frame<T, D>* const frames = scratch.take<Frame<T, D>>(roster.count());
  Sorter sorter(scratch, x.count * x.size + y.count * y.size);
  launch(context, frame_clouds<T, D>, {roster.count(), kSample}, roster, frames);
  launch(context, key_points<T, D>, grid_of(sorter.count, kThreads), roster, frames, bits, sorter);
  sorter.sort(context, scratch, cloud_bits + D * bits);

  for (int level = 0; level <= std::max(forests.of[0].top, forests.of[1].top); ++level) {
    const auto boxes = [&](int side) {
      const Forest<T, D>& forest = forests.of[side];
      return level <= forest.top ? roster.sides[side].count * forest.boxes_at(level) : 0;
    };
    const int64_t all = boxes(0) + boxes(1);
    launch(context, box_level<T, D>, grid_of(all * kWarp, kThreads), roster, forests, level,
           boxes(0), all, sorter.sorted_values);
  }
  return forests;
}

template Forests<float, 3> build_forests(const Context&, Scratch&, const Search<float>&);
template Forests<double, 3> build_forests(const Context&, Scratch&, const Search<double>&);
template Forests<float, kMostTreeAxes> build_forests(const Context&, Scratch&,
                                                     const Search<float>&);
template Forests<double, kMostTreeAxes> build_forests(const Context&, Scratch&,
                                                      const Search<double>&);

}  // namespace pm::cuda
