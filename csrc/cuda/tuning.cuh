// Which path serves a problem. Every crossover follows from the table below, which
// `python -m bench.gpu_tuning` refills; its model of a search's time must match the one here.
#pragma once

#include <algorithm>

#include "cuda/paths.cuh"

namespace pm::cuda {

// Source: estimates for an H100, from instruction counts.
namespace tuned {
// Searches, in picoseconds.
constexpr double kBruteDistance = 0.27;  // serves both directions
constexpr double kWideDistance = 0.1;
constexpr double kWideAxis = 0.08;
constexpr double kTreeLaunches = 120e6;
constexpr double kTreePoint = 150;
constexpr double kTreeNearest = 350;   // per query in 3-D, at k = 1
constexpr double kTreeQuery = 600;     // the same above
constexpr double kTreeGrowth = 2;      // the factor on those two per further axis
constexpr double kListRanks = 0.3;     // per query, times k squared
constexpr double kFewestLists = 2000;  // fewer queries take as long as this many
constexpr double kSortLaunches = 150e6;
constexpr double kSortedKey = 60;
constexpr double kSortedAxis = 1;
// The least sizes at which a path wins.
constexpr double kPrunedSamplingPoints = 4097;
constexpr double kPrunedSamples = 32;
constexpr double kSharedSamplingCoordinates = 131072;
constexpr double kWholeCardMatchingPoints = 2049;
}  // namespace tuned

// The sizes of a whole search, as doubles for the costs.
struct Workload {
  double points, queries, distances;
  int directions, dim, k;

  template <class T>
  Workload(const Search<T>& search, int64_t pairs) {
    const auto& [x, y] = search.clouds;
    points = double(x.count) * x.size + double(y.count) * y.size;
    queries = pairs * (double(search.queries[0]) * x.size + search.queries[1] * y.size);
    distances = double(pairs) * x.size * y.size;
    directions = search.queries[0] + search.queries[1], dim = x.dim, k = search.k;
  }
};

// Whether sorting every candidate beats keeping lists of `ranks` neighbours. Above k = 32 a forced
// Path::brute stands for the sort, and any other path for the lists.
inline bool sorts_candidates(const Workload& work, double ranks, Path forced) {
  if (work.k <= kWarp) return false;
  if (forced != Path::automatic) return forced == Path::brute;
  const double keys = work.directions * work.distances;
  return tuned::kSortLaunches + keys * (tuned::kSortedKey + work.dim * tuned::kSortedAxis) <
         std::max(work.queries, tuned::kFewestLists) * ranks * ranks * tuned::kListRanks;
}

inline bool searches_trees(const Workload& work, bool brute_serves, Path forced) {
  if (work.dim > kMostTreeAxes || work.distances == 0) return false;
  if (forced != Path::automatic) return forced == Path::tree;
  const double wide = round_up(work.dim, 4) * tuned::kWideAxis + tuned::kWideDistance;
  const double query = (work.k == 1 ? tuned::kTreeNearest : tuned::kTreeQuery) *
                       pow(tuned::kTreeGrowth, std::max(work.dim - 3, 0));
  return tuned::kTreeLaunches + work.points * tuned::kTreePoint + work.queries * query <
         work.distances * (brute_serves ? tuned::kBruteDistance : work.directions * wide);
}

// The tree takes a sort and a dozen launches, which a few steps do not repay.
template <class T>
bool prunes_samples(const Sampling<T>& job, bool fits_registers, Path forced) {
  if (job.clouds.dim > kMostTreeAxes) return false;
  if (forced != Path::automatic) return forced == Path::tree;
  return !fits_registers && job.clouds.size >= tuned::kPrunedSamplingPoints &&
         job.count >= tuned::kPrunedSamples;
}

// Whether several blocks should share a cloud's sweeps, at the price of a launch for each step.
template <class T>
bool shares_sweeps(const Clouds<T>& clouds, Path forced) {
  if (forced == Path::wide || forced == Path::brute) return forced == Path::wide;
  return clouds.offset(1) >= tuned::kSharedSamplingCoordinates;
}

inline bool matches_on_whole_card(int64_t pairs, int points, int multiprocessors, Path forced) {
  if (forced == Path::tree || forced == Path::brute) return forced == Path::tree;
  return pairs < multiprocessors && points >= tuned::kWholeCardMatchingPoints;
}

}  // namespace pm::cuda
