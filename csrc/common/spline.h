// Quadratic B-splines on a cubic grid around [-1, 1]^3. Along each axis node i lies at
// (i - (size - 1) / 2) * 2 / (size - 2), and a point touches its three nearest nodes. Nodes beyond
// the grid, and those that `ball` leaves out, count as zero.
#pragma once

#include "common/math.h"

namespace pm {

constexpr int kMaxGridSize = 256;

// The splat sums the values into the fields; interpolation, its transpose, reads them from there.
//
// A cloud with a point or value that is not finite splats to a field of NaN. A point that is not
// finite interpolates to NaN. Results have the same bits from run to run.
template <class T>
struct Spline {
  const T* points;  // (count, length, 3)
  int64_t count;
  int length;
  int size;       // nodes along an axis, from 3 to kMaxGridSize
  bool ball;      // keep only the nodes whose splines reach into the unit ball
  int nodes;      // how many are kept
  bool gradient;  // a value goes with the splines' gradient, and has three components
  T* values;      // (count, length, 1 or 3); for splat without `gradient`, null means ones
  T* fields;      // (count, nodes), in row-major order of the kept nodes
};

template <class T>
PM_INLINE T cells_per_unit(int size) {
  return T(size - 2) / 2;
}

// How many of the nodes (i, j, *) are left out at each end. Lengths are in half cells, so that
// every backend finds the same nodes.
PM_INLINE int row_margin(int size, bool ball, int i, int j) {
  const auto gap_squared = [size](int node) {
    const int center = 2 * node - (size - 1), gap = (center < 0 ? -center : center) - 3;
    return gap > 0 ? gap * gap : 0;
  };
  const int room = (size - 2) * (size - 2) - gap_squared(i) - gap_squared(j);
  int margin = 0;
  while (ball && 2 * margin < size && gap_squared(margin) >= room) ++margin;
  return margin;
}

// The kept nodes (i, j, first) to (i, j, first + count - 1) start at `column` of a field.
struct Row {
  int column, first, count;
};

// Fills the `size` rows of plane i, and returns the column after them.
PM_INLINE int lay_out_plane(int size, bool ball, int i, int column, Row* rows) {
  for (int j = 0; j < size; ++j) {
    const int margin = row_margin(size, ball, i, j);
    const int count = 2 * margin < size ? size - 2 * margin : 0;
    rows[j] = {column, margin, count};
    column += count;
  }
  return column;
}

// A coordinate in cells. From 0 up to size + 2 it touches the grid: its whole part less 2 is then
// the lowest node touched, and its fraction less 1/2 the offset from the middle one.
template <class T, class V>
PM_INLINE V to_cells(V coordinate, int size) {
  return coordinate * cells_per_unit<T>(size) + T(size + 2) / 2;
}

// 0 if the three numbers are finite, and NaN otherwise.
template <class T>
PM_INLINE T zero_or_nan(const T* triple) {
  return triple[0] * 0 + triple[1] * 0 + triple[2] * 0;
}

// One of a spline's three parabolas, or with vectors all of them.
template <class V>
struct Tap {
  V curvature, vertex, height;

  template <class U>
  PM_INLINE U weight(U offset) const {
    return curvature * (offset - vertex) * (offset - vertex) + height;
  }
  template <class U>
  PM_INLINE U slope(U offset) const {
    return (curvature + curvature) * (offset - vertex);
  }
};

template <class T>
PM_INLINE constexpr Tap<T> tap(int number) {
  return number == 1 ? Tap<T>{-1, 0, T(0.75)} : Tap<T>{T(0.5), T(1 - number) / 2, 0};
}

}  // namespace pm
