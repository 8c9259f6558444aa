// Curve order by radix sort. The grid has only as many cells as the count calls for; points that
// crowd into one cell are sorted again on a grid of their own, so far outliers and the dense middle
// of a LiDAR frame cost one more pass instead of ruining the order.
#include "cpu/order.h"

#include <numeric>
#include <vector>

#include "common/curve.h"
#include "cpu/parallel.h"
#include "cpu/simd.h"

namespace pm {
namespace {

constexpr int kMaxAxes = 10;  // of the curve; a cloud with more gives it its widest
constexpr int kCodeBits = 30;
constexpr int kMaxDigitBits = 11;
constexpr int kCrowd = 48;
constexpr int kGrain = 8192;

// A code in the upper half and an id in the lower.
using Key = uint64_t;

// A stable sort by the low `bits` bits of the code. Returns the array that holds the result.
Key* radix_sort(Key* keys, Key* spare, int count, int bits, int threads) {
  const int passes = ceil_div(bits, kMaxDigitBits), digit_bits = ceil_div(bits, passes);
  const int digits = 1 << digit_bits, parts = std::clamp(count / kGrain, 1, threads);
  const int grain = ceil_div(count, parts);
  Buffer<uint32_t> cursors(size_t(parts) * digits);
  for (int pass = 0; pass < passes; ++pass, std::swap(keys, spare)) {
    const auto digit = [shift = 32 + pass * digit_bits, digits](Key key) {
      return (key >> shift) & (digits - 1);
    };
    std::fill_n(cursors.data(), parts * digits, 0);
    parallel_ranges(threads, count, grain, [&, digit](int64_t begin, int64_t end) {
      uint32_t* tally = &cursors[begin / grain * digits];
      for (const Key *key = keys + begin, *last = keys + end; key < last; ++key)
        ++tally[digit(*key)];
    });
    uint32_t total = 0;
    if (parts == 1) {
      for (int d = 0; d < digits; ++d) total += std::exchange(cursors[d], total);
    } else {
      for (int d = 0; d < digits; ++d)
        for (int part = 0; part < parts; ++part)
          total += std::exchange(cursors[part * digits + d], total);
    }
    parallel_ranges(threads, count, grain, [&, digit](int64_t begin, int64_t end) {
      uint32_t* cursor = &cursors[begin / grain * digits];
      Key* sorted = spare;
      for (const Key *key = keys + begin, *last = keys + end; key < last; ++key)
        sorted[cursor[digit(*key)]++] = *key;
    });
  }
  return keys;
}

// Halved coordinates, whose differences cannot overflow, one axis after another.
template <class T>
struct Columns {
  int64_t stride;
  Buffer<T> values;
  std::vector<T> low, extent;

  Columns(const T* points, int dim, const int32_t* ids, int count, int threads)
      : stride(round_up(count, kLanes<T>)), values(stride * dim), low(dim), extent(dim) {
    const int parts = ceil_div(stride, kGrain);
    std::vector<std::pair<T, T>> spans(size_t(parts) * dim);
    parallel_ranges(threads, stride, kGrain, [&](int64_t begin, int64_t end) {
      const int64_t last = std::min<int64_t>(end, count);
      const auto transpose = [&](auto axes) {
        T* __restrict target = values.data();
        for (int64_t i = begin, step = stride; i < last; ++i)
          for (int axis = 0; axis < axes; ++axis)
            target[axis * step + i] = points[int64_t(ids[i]) * axes + axis];
      };
      dim == 3 ? transpose(std::integral_constant<int, 3>{}) : transpose(dim);
      for (int axis = 0; axis < dim; ++axis) {
        T* column = &values[axis * stride];
        std::fill(column + last, column + end, column[begin]);
        Vec<T> least = splat(kInfinity<T>), most = -least;
        for (int64_t i = begin; i < end; i += kLanes<T>) {
          const Vec<T> half = load(column + i) * T(0.5);
          store(column + i, half);
          least = vmin(least, half), most = vmax(most, half);
        }
        spans[begin / kGrain * dim + axis] = {min_across(least)[0], max_across(most)[0]};
      }
    });
    for (int axis = 0; axis < dim; ++axis) {
      auto [least, most] = spans[axis];
      for (int part = 1; part < parts; ++part) {
        least = std::min(least, spans[size_t(part) * dim + axis].first);
        most = std::max(most, spans[size_t(part) * dim + axis].second);
      }
      low[axis] = least, extent[axis] = most - least;
    }
  }
};

// Returns how many bits the codes have: 0 if the points cannot be told apart.
template <class T>
int make_keys(const T* points, int dim, const int32_t* ids, int count, int threads, Key* keys) {
  const Columns<T> columns(points, dim, ids, count, threads);
  std::vector<int> widest(dim);
  std::iota(widest.begin(), widest.end(), 0);
  std::sort(widest.begin(), widest.end(),
            [&](int a, int b) { return columns.extent[a] > columns.extent[b]; });
  const T extent = columns.extent[widest[0]];
  int axes = 1;
  while (axes < std::min(dim, kMaxAxes) && columns.extent[widest[axes]] > extent / 1024) ++axes;

  // Enough cells for points on a surface to get about one each.
  const int wanted_bits = (32 - __builtin_clz(count)) * 3 / 2 - 1;
  // A large cloud takes all the bits that its radix passes can sort.
  const int bits_per_axis =
      count > kGrain ? round_up(wanted_bits, kMaxDigitBits) / axes : ceil_div(wanted_bits, axes);
  const int bits = std::min({bits_per_axis, kCodeBits / axes, 20});
  const T cells_per_unit = ((1 << bits) - T(0.5)) / extent;
  if (!(cells_per_unit < kInfinity<T>)) return 0;

  parallel_ranges(threads, count, kGrain, [&](int64_t begin, int64_t end) {
    const auto encode = [&](auto axis_count) {
      for (int64_t i = begin; i < end; i += kLanes<T>) {
        typename VectorOf<int32_t, 4 * kLanes<T>>::type cell[kMaxAxes] = {};
        for (int a = 0; a < axis_count; ++a) {
          const int axis = widest[a];
          const Vec<T> offset =
              load(&columns.values[axis * columns.stride + i]) - columns.low[axis];
          cell[a] = __builtin_convertvector(offset * cells_per_unit, std::decay_t<decltype(*cell)>);
        }
        const auto codes = hilbert_code(cell, axis_count, bits);
        const auto write = [&](int lanes) {
          for (int lane = 0; lane < lanes; ++lane)
            keys[i + lane] = Key(codes[lane]) << 32 | uint32_t(ids[i + lane]);
        };
        i + kLanes<T> <= end ? write(kLanes<T>) : write(end - i);
      }
    };
    axes == 3 ? encode(std::integral_constant<int, 3>{}) : encode(axes);
  });
  return axes * bits;
}

// Sorts once, and returns the start and length of each crowd that is left.
template <class T>
std::vector<std::pair<int, int>> sort_by_cell(const T* points, int dim, int32_t* ids, int count,
                                              int threads) {
  Buffer<Key> keys(count);
  const int bits = make_keys(points, dim, ids, count, threads, keys.data());
  if (!bits) return {};
  Buffer<Key> spare(count);
  const Key* sorted = radix_sort(keys.data(), spare.data(), count, bits, threads);
  parallel_ranges(threads, count, 4 * kGrain, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) ids[i] = int32_t(sorted[i]);
  });

  std::vector<std::pair<int, int>> crowds;
  const auto together = [&](int a, int b) { return sorted[a] >> 32 == sorted[b] >> 32; };
  for (int i = 0; i + kCrowd / 2 < count; i += kCrowd / 2) {
    if (!together(i, i + kCrowd / 2)) continue;
    int begin = i, end = i + kCrowd / 2;
    while (begin > 0 && together(begin - 1, i)) --begin;
    while (end < count && together(end, i)) ++end;
    if (end - begin > kCrowd && end - begin < count) crowds.emplace_back(begin, end - begin);
    i = end - kCrowd / 2;
  }
  return crowds;
}

}  // namespace

template <class T>
void sort_along_curve(const T* points, int dim, int32_t* ids, int count, int threads) {
  if (count < 2) return;
  const auto crowds = sort_by_cell(points, dim, ids, count, threads);
  for (const auto& [start, length] : crowds)
    if (length > 4 * kGrain) sort_along_curve(points, dim, ids + start, length, threads);
  parallel_for(count > kGrain ? threads : 1, crowds.size(), [&](int64_t i) {
    const auto [start, length] = crowds[i];
    if (length <= 4 * kGrain) sort_along_curve(points, dim, ids + start, length, 1);
  });
}

template void sort_along_curve(const float*, int, int32_t*, int, int);
template void sort_along_curve(const double*, int, int32_t*, int, int);

}  // namespace pm
