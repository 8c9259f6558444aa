// The order of a k-d tree: a run of tiles is split along its widest axis, at a rank that falls
// between two nodes. So siblings' boxes do not overlap, however uneven the cloud is.
#include "cpu/order.h"

#include <array>
#include <vector>

#include "cpu/order_block.h"
#include "cpu/parallel.h"
#include "cpu/select.h"

namespace pm {
namespace {

constexpr int kSampledTiles = 16;
static_assert(kSampledTiles >= kBlockTiles, "a block's spans must hold all its points");
constexpr int kLeastShare = 256;  // of tiles, for a thread

// Through integer registers, which store twice as fast.
template <class T>
PM_INLINE void swap_bits(T& a, T& b) {
  Int<T> first, second;
  std::memcpy(&first, &a, sizeof a), std::memcpy(&second, &b, sizeof b);
  std::memcpy(&a, &second, sizeof a), std::memcpy(&b, &first, sizeof b);
}

template <class T>
struct Span {
  int axis = 0;
  T low = 0, width = -1;
  T lane_width = 0;  // the least that the points of any one lane span: outliers hardly widen it
};

struct Run {
  int first, tiles;

  // Half of the largest nodes that it spans.
  int lower_tiles() const {
    const int shift = (31 - __builtin_clz(tiles - 1)) & ~3;
    return (((tiles - 1) >> shift) + 1) / 2 << shift;
  }
  Run lower() const { return {first, lower_tiles()}; }
  Run upper() const { return {first + lower_tiles(), tiles - lower_tiles()}; }
};

template <class T, class Dim>
class Splitter {
 public:
  Splitter(Tree<T>& tree, Dim dim, int most_tiles)
      : tree_(tree),
        dim_(dim),
        values_(std::max<size_t>(most_tiles, size_t(dim) * kBlockTiles) * kTile + kFewValues),
        strays_(size_t(most_tiles) * kTile) {}

  void split_all(Run run) {
    for (; run.tiles > 1; run = run.upper()) {
      if (run.tiles <= kBlockTiles && order_block(run)) return;
      split(run), split_all(run.lower());
    }
  }

  void split(Run run) {
    T* const start = &tree_.coordinates[run.first * stride()];
    const T* const column = start + widest_spans(start, run)[0].axis * kTile;
    const int swaps = list_strays(column, run, find_cut(column, run));
    int32_t* const ids = &tree_.ids[int64_t(run.first) * kTile];
    const int32_t* const strays = strays_.data();
    for (int i = 0; i < swaps; ++i) {
      const size_t a = uint32_t(strays[i]), b = uint32_t(strays[swaps + i]);
      T *of_a = start + offset(a), *of_b = start + offset(b);
      for (int64_t axis = 0; axis < dim_; ++axis) swap_bits(of_a[axis * kTile], of_b[axis * kTile]);
      std::swap(ids[a], ids[b]);
    }
  }

 private:
  PM_INLINE int64_t stride() const { return int64_t(dim_) * kTile; }
  // Of a slot's first coordinate.
  PM_INLINE size_t offset(size_t slot) const { return slot + (slot & -kTile) * (dim_ - 1); }

  // The three widest axes, widest first, as far as a sample of the tiles shows.
  PM_INLINE std::array<Span<T>, 3> widest_spans(const T* start, Run run) const {
    const int step = ceil_div(run.tiles, kSampledTiles);
    std::array<Span<T>, 3> widest{};
    for (int axis = 0; axis < dim_; ++axis, start += kTile) {
      Vec<T> low = splat(kInfinity<T>), high = -low;
      for (int64_t tile = 0; tile < run.tiles; tile += step)
        for (int slot = 0; slot < kTile; slot += kLanes<T>) {
          const Vec<T> some = load(start + tile * stride() + slot);
          low = vmin(low, some), high = some < kInfinity<T> ? vmax(high, some) : high;
        }
      const T least = min_across(low)[0];
      Span<T> span{axis, least, max_across(high)[0] - least, min_across(high - low)[0]};
      for (Span<T>& rival : widest)
        if (span.width > rival.width) std::swap(span, rival);
    }
    for (int i = dim_; i < 3; ++i) widest[i] = widest[0];
    return widest;
  }

  // Returns false, having done nothing, if a byte is too coarse for the points' places.
  PM_INLINE bool order_block(Run run) {
    T* const start = &tree_.coordinates[run.first * stride()];
    const auto spans = widest_spans(start, run);
    const T width = spans[0].width, scale = (BlockKeys::kNowhere - T(0.5)) / width;
    if (width == 0) return true;
    if (!(8 * spans[0].lane_width > width && scale < kInfinity<T>)) return false;

    using Whole = typename VectorOf<int32_t, 4 * kLanes<T>>::type;
    BlockKeys keys[kTile];
    std::memset(keys, 255, sizeof keys);
    for (int slot = 0; slot < run.tiles * kTile; slot += kLanes<T>) {
      Whole key{};
      for (const Span<T>& span : spans) {
        const Vec<T> some = load(start + offset(slot) + span.axis * kTile);
        const Vec<T> place = vmin((some - span.low) * scale, splat<T>(BlockKeys::kNowhere));
        key = (key | __builtin_convertvector(place, Whole)) << 8;
      }
      key |= __builtin_convertvector(lane_numbers<T>(), Whole) + slot;
      std::memcpy(reinterpret_cast<int32_t*>(keys) + slot, &key, sizeof key);
    }
    split_block(keys);

    int32_t* const ids = &tree_.ids[int64_t(run.first) * kTile];
    T* const __restrict old = values_.data();
    int32_t* const __restrict old_ids = strays_.data();
    std::copy_n(start, run.tiles * stride(), old);
    std::copy_n(ids, run.tiles * kTile, old_ids);
    for (int64_t tile = 0; tile < run.tiles; ++tile)
      for (int slot = 0; slot < kTile; ++slot) {
        const size_t source = keys[slot].bits[tile] & 255;
        for (int64_t axis = 0; axis < dim_; ++axis)
          start[tile * stride() + axis * kTile + slot] = old[offset(source) + axis * kTile];
        ids[tile * kTile + slot] = old_ids[source];
      }
    return true;
  }

  PM_INLINE Ranked<T> find_cut(const T* column, Run run) const {
    T* const values = values_.data();
    for (int64_t tile = 0; tile < run.tiles; ++tile)
      std::memcpy(values + tile * kTile, column + tile * stride(), kTile * sizeof(T));
    return select_rank(values, run.tiles * kTile, run.lower_tiles() * kTile);
  }

  // Lists the slots that are on the wrong side of the cut: the lower side's, then as many more.
  PM_INLINE int list_strays(const T* column, Run run, Ranked<T> cut) const {
    const int half = run.lower_tiles();
    int32_t* end = strays_.data();
    Vec<int32_t> slots = lane_numbers<int32_t>();
    for (int tile = 0, ties = half * kTile - cut.below; tile < run.tiles; ++tile) {
      uint32_t lower = 0, equal = 0;
      for (int slot = 0; slot < kTile; slot += kLanes<T>)
        lower |= less_bits(load(column + slot), splat(cut.value)) << slot;
      for (int slot = 0; ties && slot < kTile; slot += kLanes<T>)
        equal |= lane_bits(load(column + slot) == cut.value) << slot;
      for (; equal && ties; equal &= equal - 1, --ties) lower |= equal & -equal;
      const uint32_t strays = lower ^ -uint32_t(tile < half);
      for (int slot = 0; slot < kTile; slot += kLanes<int32_t>, slots += kLanes<int32_t>)
        end = store_chosen(end, slots, strays >> slot & kAllLanes<int32_t>);
      column += stride();
    }
    return (end - strays_.data()) / 2;
  }

  Tree<T>& tree_;
  const Dim dim_;
  const Buffer<T> values_;
  const Buffer<int32_t> strays_;
};

template <class T, class Dim>
void order_tiles(Tree<T>& tree, Dim dim, int threads) {
  std::vector<Run> runs{{0, tree.tiles}};
  const int share = threads > 1 ? std::max(kLeastShare, tree.tiles / (4 * threads)) : tree.tiles;
  while (!runs.empty()) {
    parallel_for(threads, runs.size(), [&](int64_t i) {
      Splitter<T, Dim> splitter(tree, dim, runs[i].tiles);
      runs[i].tiles > share ? splitter.split(runs[i]) : splitter.split_all(runs[i]);
    });
    std::vector<Run> parts;
    for (const Run run : runs)
      if (run.tiles > share) parts.insert(parts.end(), {run.lower(), run.upper()});
    runs.swap(parts);
  }
}

}  // namespace

template <class T>
void order_tiles(Tree<T>& tree, int threads) {
  tree.dim == 3 ? order_tiles(tree, std::integral_constant<int, 3>{}, threads)
                : order_tiles(tree, tree.dim, threads);
}

template void order_tiles(Tree<float>&, int);
template void order_tiles(Tree<double>&, int);

}  // namespace pm
