// A search as its kernels see it: a run of consecutive pairs, and where their neighbours go.
#pragma once

#include "cuda/warp.cuh"

namespace pm::cuda {

template <class T>
struct Neighbor {
  T measure;
  int index;

  static PM_DEVICE Neighbor none() { return {kInfinity<T>, kNoIndex}; }
  PM_DEVICE bool operator<(const Neighbor& other) const {
    return precedes(measure, index, other.measure, other.index);
  }
  PM_DEVICE Neighbor of_lane(int lane) const {
    return {__shfl_sync(kAllLanes, measure, lane), __shfl_sync(kAllLanes, index, lane)};
  }
};

// One query's k results.
template <class T>
struct Row {
  T* distances;
  int64_t* indices;  // null: not wanted

  PM_DEVICE void write(int rank, Neighbor<T> found, Distance distance) const {
    distances[rank] = measure_to_distance(found.measure, distance);
    if (indices) indices[rank] = found.index == kNoIndex ? -1 : found.index;
  }
  PM_DEVICE Neighbor<T> read(int rank) const {
    return {distances[rank], indices[rank] < 0 ? kNoIndex : int(indices[rank])};
  }
};

template <class T>
PM_DEVICE Row<T> row_of(const Neighbors<T>& all, int64_t first) {
  return {all.distances + first, all.indices ? all.indices + first : nullptr};
}

// One side of a pair looking at the other.
template <class T>
struct Direction {
  int64_t query_cloud, candidate_cloud;
  const T *queries, *candidates;
  int query_count, candidate_count;
  bool spoiled;

  PM_DEVICE bool searches(int query) const {
    return query < query_count && candidate_count > 0 && !spoiled;
  }
  // What a query gets if it does not search.
  PM_DEVICE Neighbor<T> blank(int query) const {
    return {spoiled && query < query_count ? kNaN<T> : kInfinity<T>, kNoIndex};
  }
};

// The search's pair count and neighbours are those of the run, whose pairs are numbered from 0.
template <class T>
struct Task : Search<T> {
  int64_t first_pair;
  const int* spoiled[2];  // per cloud

  PM_DEVICE Direction<T> direction(int64_t pair, int side) const {
    const int64_t from = this->pairs.cloud(first_pair + pair, side);
    const int64_t to = this->pairs.cloud(first_pair + pair, 1 - side);
    const Clouds<T>&queries = this->clouds[side], &candidates = this->clouds[1 - side];
    return {from,
            to,
            queries.cloud(from),
            candidates.cloud(to),
            queries.length(from),
            candidates.length(to),
            (spoiled[side][from] | spoiled[1 - side][to]) != 0};
  }

  PM_DEVICE Row<T> row(int64_t pair, int side, int query) const {
    return row_of(this->neighbors[side], (pair * this->clouds[side].size + query) * this->k);
  }
};

// Numbers the tiles of queries of a whole search: pair by pair, x's before y's.
struct Tiling {
  struct Tile {
    int64_t pair;
    int side, first;
  };

  int width;
  unsigned per_side[2];
  int64_t count;

  template <class T>
  Tiling(const Search<T>& search, int tile_width) : width(tile_width) {
    for (int side : {0, 1}) {
      per_side[side] = search.queries[side] ? ceil_div(search.clouds[side].size, width) : 0;
    }
    count = search.pairs.count * (per_side[0] + per_side[1]);
  }

  PM_DEVICE Tile operator[](int64_t number) const {
    const unsigned per_pair = per_side[0] + per_side[1];
    const int64_t pair = number / per_pair;
    const unsigned tile = unsigned(number - pair * per_pair);
    const int side = tile >= per_side[0];
    return {pair, side, int(side ? tile - per_side[0] : tile) * width};
  }
};

}  // namespace pm::cuda
