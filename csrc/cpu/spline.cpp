// B-spline splat and interpolation. A cloud works on its own padded copy of the grid, which stays
// in cache and needs no bounds checks. A point's three nodes along z share one four-lane vector, so
// its 27 nodes take nine loads.
//
// Threads take whole clouds. Too few clouds are split: by planes of the grid to splat, so that each
// node still adds its points in order, and by points to interpolate.
#include "common/spline.h"

#include <stdexcept>

#include "common/backend.h"
#include "cpu/parallel.h"
#include "cpu/simd.h"

namespace pm {
namespace {

constexpr int kPad = 2;
constexpr int kPointsPerThread = 1 << 14;
// Longer sums of floats would lose too much to rounding.
constexpr int kLongestFloatSum = 1 << 12;

template <class T>
using Quad = typename VectorOf<T, 4 * sizeof(T)>::type;

template <class T>
PM_INLINE Quad<T> load_quad(const T* source) {
  Quad<T> quad;
  std::memcpy(&quad, source, sizeof quad);
  return quad;
}

// A point's weights and slopes along each axis. The fourth lane is zero.
template <class T>
struct Stencil {
  Quad<T> weight[3], slope[3];

  template <class U>
  PM_INLINE explicit Stencil(const Place<U>& place) {
    constexpr Tap<T> a = tap<T>(0), b = tap<T>(1), c = tap<T>(2);
    const Tap<Quad<T>> taps{{a.curvature, b.curvature, c.curvature, 0},
                            {a.vertex, b.vertex, c.vertex, 0},
                            {a.height, b.height, c.height, 0}};
    PM_UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      const Quad<T> offset = T(place.offset[axis]) - Quad<T>{};
      weight[axis] = taps.weight(offset);
      slope[axis] = taps.slope(offset);
    }
  }
};

template <class T>
class PaddedGrid {
 public:
  // The extra node in each row keeps a fourth lane out of another thread's plane.
  explicit PaddedGrid(int size)
      : size_(size),
        row_(size + 2 * kPad + 1),
        plane_(row_ * (size + 2 * kPad)),
        nodes_(plane_ * (size + 2 * kPad)) {
    std::fill_n(nodes_.data(), plane_ * (size + 2 * kPad), T(0));
  }

  PM_INLINE T* at(int i, int j, int k) const {
    return &nodes_[(i + kPad) * plane_ + (j + kPad) * row_ + k + kPad];
  }

  // Calls visit(nodes here, their first column in a field, count) for each row.
  template <class Visit>
  void for_rows(const Row* rows, Visit&& visit) const {
    for (int i = 0; i < size_; ++i)
      for (int j = 0; j < size_; ++j, ++rows)
        visit(at(i, j, rows->first), rows->column, rows->count);
  }

 private:
  int64_t size_, row_, plane_;
  Buffer<T> nodes_;
};

template <class T>
std::vector<Row> lay_out(const Spline<T>& spline) {
  std::vector<Row> rows(spline.size * spline.size);
  int column = 0;
  for (int i = 0; i < spline.size; ++i)
    column = lay_out_plane(spline.size, spline.ball, i, column, &rows[i * spline.size]);
  if (column != spline.nodes) throw std::logic_error("the fields do not fit the grid");
  return rows;
}

template <class T>
bool all_finite(const T* values, int64_t count) {
  Vec<T> zeros{};
  for (int64_t i = 0; i < count; i += kLanes<T>)
    zeros += load_first(values + i, count - i, T(0)) * 0;
  return lane_bits(zeros == 0) == kAllLanes<T>;
}

// Adds a cloud to the planes from `begin` to `end`.
template <bool Gradient, class Sum, class T>
void splat_planes(const T* points, const T* values, int length, int size, int begin, int end,
                  const PaddedGrid<Sum>& grid) {
  const Sum scale = cells_per_unit<Sum>(size);
  for (int64_t n = 0; n < length; ++n) {
    Place<T> place;
    if (!locate(points + 3 * n, size, place)) continue;
    const Stencil<Sum> s(place);
    Quad<Sum> plain[3], sloped[3];  // the rows of a plane, per unit of weight and of slope in x
    PM_UNROLL
    for (int j = 0; j < 3; ++j) {
      if constexpr (Gradient) {
        const T* v = values + 3 * n;
        sloped[j] = s.weight[2] * (s.weight[1][j] * (scale * v[0]));
        plain[j] = s.weight[2] * (s.slope[1][j] * (scale * v[1])) +
                   s.slope[2] * (s.weight[1][j] * (scale * v[2]));
      } else {
        plain[j] = (values ? s.weight[2] * Sum(values[n]) : s.weight[2]) * s.weight[1][j];
      }
    }
    PM_UNROLL
    for (int i = 0; i < 3; ++i) {
      const int plane = place.first[0] + i;
      if (plane < begin || plane >= end) continue;
      PM_UNROLL
      for (int j = 0; j < 3; ++j) {
        Sum* const nodes = grid.at(plane, place.first[1] + j, place.first[2]);
        Quad<Sum> sums = load_quad(nodes) + plain[j] * s.weight[0][i];
        if constexpr (Gradient) sums += sloped[j] * s.slope[0][i];
        std::memcpy(nodes, &sums, sizeof sums);
      }
    }
  }
}

template <class Sum, class T>
void splat_cloud(const Spline<T>& spline, const Row* rows, int64_t cloud, int threads) {
  const int64_t length = spline.length, width = spline.gradient ? 3 : 1;
  const T* const points = spline.points + cloud * length * 3;
  const T* const values = spline.values ? spline.values + cloud * length * width : nullptr;
  T* const field = spline.fields + cloud * spline.nodes;
  if (!all_finite(points, length * 3) || (values && !all_finite(values, length * width))) {
    std::fill_n(field, spline.nodes, kNaN<T>);
    return;
  }
  const int size = spline.size;
  const PaddedGrid<Sum> grid(size);
  const auto add = spline.gradient ? splat_planes<true, Sum, T> : splat_planes<false, Sum, T>;
  parallel_ranges(threads, size, ceil_div(size, threads),
                  [&](int begin, int end) { add(points, values, length, size, begin, end, grid); });
  grid.for_rows(rows, [&](const Sum* nodes, int column, int count) {
    std::copy_n(nodes, count, field + column);
  });
}

template <bool Gradient, class T>
void interpolate_points(const T* points, T* values, int64_t count, int size,
                        const PaddedGrid<T>& grid) {
  constexpr int kWidth = Gradient ? 3 : 1;
  // The fourth lane is left out, since it may hold zero times an infinite neighbour.
  const auto total = [](Quad<T> quad) { return quad[0] + quad[1] + quad[2]; };
  for (; count > 0; --count, points += 3, values += kWidth) {
    Place<T> place;
    if (!locate(points, size, place)) {
      std::fill_n(values, kWidth, zero_or_nan(points));
      continue;
    }
    const Stencil<T> s(place);
    Quad<T> level{}, along_x{}, along_y{};
    PM_UNROLL
    for (int j = 0; j < 3; ++j) {
      Quad<T> plain{}, sloped{};
      PM_UNROLL
      for (int i = 0; i < 3; ++i) {
        const Quad<T> nodes =
            load_quad(grid.at(place.first[0] + i, place.first[1] + j, place.first[2]));
        plain = i ? plain + nodes * s.weight[0][i] : nodes * s.weight[0][i];
        sloped = i ? sloped + nodes * s.slope[0][i] : nodes * s.slope[0][i];
      }
      level += plain * s.weight[1][j];
      along_x += sloped * s.weight[1][j];
      along_y += plain * s.slope[1][j];
    }
    if constexpr (Gradient) {
      const T scale = cells_per_unit<T>(size);
      values[0] = scale * total(along_x * s.weight[2]);
      values[1] = scale * total(along_y * s.weight[2]);
      values[2] = scale * total(level * s.slope[2]);
    } else {
      values[0] = total(level * s.weight[2]);
    }
  }
}

}  // namespace

template <class T>
void spline_splat(const Context& context, const Spline<T>& spline) {
  const std::vector<Row> rows = lay_out(spline);
  const auto job = spline.length > kLongestFloatSum ? splat_cloud<double, T> : splat_cloud<T, T>;
  parallel_jobs(context.threads, spline.count, spline.length > kPointsPerThread,
                [&](int64_t cloud, int threads) { job(spline, rows.data(), cloud, threads); });
}

template <class T>
void spline_interpolate(const Context& context, const Spline<T>& spline) {
  const std::vector<Row> rows = lay_out(spline);
  const auto read = spline.gradient ? interpolate_points<true, T> : interpolate_points<false, T>;
  const auto job = [&](int64_t cloud, int threads) {
    const PaddedGrid<T> grid(spline.size);
    grid.for_rows(rows.data(), [&](T* nodes, int column, int count) {
      std::copy_n(spline.fields + cloud * spline.nodes + column, count, nodes);
    });
    parallel_ranges(threads, spline.length, kPointsPerThread, [&](int64_t begin, int64_t end) {
      const int64_t first = cloud * spline.length + begin;
      read(spline.points + 3 * first, spline.values + (spline.gradient ? 3 : 1) * first,
           end - begin, spline.size, grid);
    });
  };
  parallel_jobs(context.threads, spline.count, spline.length > kPointsPerThread, job);
}

template void spline_splat(const Context&, const Spline<float>&);
template void spline_splat(const Context&, const Spline<double>&);
template void spline_interpolate(const Context&, const Spline<float>&);
template void spline_interpolate(const Context&, const Spline<double>&);

}  // namespace pm
