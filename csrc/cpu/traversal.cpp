// Exact search with a vector of neighbouring queries, one to a lane.
//
// The queries start at the tile where their predecessors on the curve ended, then walk the tree
// depth first. At a node, the box around the queries is set against all 16 children at once; those
// in reach are taken nearest first, and entered only if some lane can gain from them.
#include "cpu/traversal.h"

#include <iterator>
#include <limits>

#include "cpu/k_nearest.h"
#include "cpu/nearest.h"
#include "cpu/parallel.h"

namespace pm {
namespace {

template <class T, class Q, class Holder>
class Walk {
 public:
  Walk(const Tree<T>& own, const Tree<T>& tree, int k)
      : own_(own), tree_(tree), k_(k), queries_(own.dim) {}

  void run(int64_t begin, int64_t end, const Results<T>& results) {
    Holder holder(k_);
    int hint = -1;
    for (int64_t first = begin; first < end; first += kLanes<T>) {
      queries_.take(own_, first);
      holder.clear();
      if (tree_.levels) {
        descend(holder, first / kTile, hint);
        hint = holder.hint();
      } else {
        for (int tile = 0; tile < tree_.tiles; ++tile) holder.scan(queries_, tree_, tile);
      }
      holder.write(queries_, tree_, &own_.ids[first], std::min<int64_t>(kLanes<T>, end - first),
                   results);
    }
  }

 private:
  static constexpr int kVectors = kTile / kLanes<T>;
  static constexpr Int<T> kDone = std::numeric_limits<Int<T>>::max();

  // The children of a node that are still to be tried.
  struct Frame {
    Vec<T> reach[kVectors];      // a lower bound for all the queries
    Ints<T> priority[kVectors];  // the bits of a measure, ending in the child's number
    int64_t index;
  };

  PM_INLINE void open(Frame& frame, int level, int64_t index, const T* low, const T* high) const {
    const int64_t node = tree_.node(level, index);
    frame.index = index;
    for (int v = 0; v < kVectors; ++v) {
      const T *lows = tree_.lows(node) + v * kLanes<T>, *highs = tree_.highs(node) + v * kLanes<T>;
      frame.reach[v] = queries_.accumulate([&](int64_t axis) {
        const int64_t row = axis * kTile;
        return gap(splat(low[row]), splat(high[row]), load(lows + row), load(highs + row));
      });
      const Vec<T> from_middle = queries_.accumulate([&](int64_t axis) {
        const int64_t row = axis * kTile;
        return gap(splat(low[row] / 2 + high[row] / 2), load(lows + row), load(highs + row));
      });
      frame.priority[v] = (Ints<T>(from_middle) & -kTile) | (lane_numbers<T>() + v * kLanes<T>);
    }
  }

  // Removes and returns the nearest child that is within the radius, or -1.
  PM_INLINE int next_child(Frame& frame, Vec<T> radius) const {
    const Ints<T> done = splat(kDone);
    Ints<T> least = done;
    uint32_t left = 0;
    for (int v = 0; v < kVectors; ++v) {
      const Ints<T> priority = frame.reach[v] <= radius ? frame.priority[v] : done;
      left |= lane_bits(priority != done);
      least = vmin(least, priority);
    }
    if (!left) return -1;
    least = min_across(least);
    for (int v = 0; v < kVectors; ++v)
      frame.priority[v] = frame.priority[v] == least ? done : frame.priority[v];
    return least[0] % kTile;
  }

  PM_INLINE void descend(Holder& holder, int64_t own_tile, int hint) {
    const T* low = own_.lows(own_tile / kTile) + own_tile % kTile;
    const T* high = own_.highs(own_tile / kTile) + own_tile % kTile;
    if (hint >= 0) holder.scan(queries_, tree_, hint);
    Vec<T> radius = max_across(holder.bound());
    Frame frames[std::size(Tree<T>().level_start)];
    int level = tree_.levels - 1;
    open(frames[level], level, 0, low, high);
    while (level < tree_.levels) {
      const int child = next_child(frames[level], radius);
      if (child < 0) {
        ++level;
        continue;
      }
      const int64_t node = tree_.node(level, frames[level].index);
      const int64_t below = frames[level].index * kTile + child;
      const Vec<T> least = queries_.to_box(tree_.lows(node) + child, tree_.highs(node) + child);
      if (!holder.wants(least, tree_.lowest_ids[node * kTile + child])) continue;
      if (level) {
        --level;
        open(frames[level], level, below, low, high);
      } else if (below != hint) {
        holder.scan(queries_, tree_, below);
        radius = max_across(holder.bound());
      }
    }
  }

  const Tree<T>&own_, &tree_;
  int k_;
  Q queries_;
};

template <class T, class Q>
void search_range(const Tree<T>& own, const Tree<T>& tree, int64_t begin, int64_t end,
                  const Results<T>& results) {
  const int k = std::min(results.k, tree.count);
  if (k > 1) return Walk<T, Q, KNearest<T>>(own, tree, k).run(begin, end, results);
  if (results.indices) return Walk<T, Q, Nearest<T, true>>(own, tree, k).run(begin, end, results);
  Walk<T, Q, Nearest<T, false>>(own, tree, k).run(begin, end, results);
}

}  // namespace

template <class T>
void search_tiles(const Tree<T>& queries, const Tree<T>& candidates, const Results<T>& results,
                  int threads) {
  const int64_t share = std::min(4096, ceil_div(queries.count, threads > 1 ? 8 * threads : 1));
  parallel_ranges(threads, queries.count, round_up(share, kTile), [&](int64_t begin, int64_t end) {
    if (results.distance == Distance::manhattan)
      search_range<T, Queries<T, SumOfMagnitudes, 0>>(queries, candidates, begin, end, results);
    else if (queries.dim == 3)
      search_range<T, Queries<T, SumOfSquares, 3>>(queries, candidates, begin, end, results);
    else
      search_range<T, Queries<T, SumOfSquares, 0>>(queries, candidates, begin, end, results);
  });
}

template void search_tiles(const Tree<float>&, const Tree<float>&, const Results<float>&, int);
template void search_tiles(const Tree<double>&, const Tree<double>&, const Results<double>&, int);

}  // namespace pm
