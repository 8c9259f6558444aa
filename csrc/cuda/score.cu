// Scores from neighbour distances.
//
// A block sums one slice of a pair's entries, a thread evaluating all components of an entry; pairs
// of several slices are totalled by a warp. Sums are in double, and their order depends only on the
// padded sizes, so neither the search path nor the batch changes a bit.
#include "cuda/paths.cuh"
#include "cuda/terms.cuh"

namespace pm::cuda {
namespace {

constexpr int kThreads = 256, kSliceTerms = 4096, kMostSlices = 1024;

template <class T>
__global__ void tabulate(const Mixture mixture, int ranks, Component<T>* table, bool* all_valid) {
  bool valid = true;
  for (int64_t i = threadIdx.x; i < int64_t(ranks) * mixture.components; i += blockDim.x) {
    table[i] = component<T>(mixture, ranks, i / mixture.components, i % mixture.components);
    valid &= table[i].valid;
  }
  valid = __syncthreads_and(valid);
  if (threadIdx.x == 0) *all_valid = valid;
}

// Per (cloud, slice, axis): the sums of offsets from the cloud's first point and of their squares.
// Measuring from a point of the cloud keeps the one-pass variance from cancelling.
struct Moments {
  double2* sums;
  int slices, span;
};

// A block per slice. Threads cover `width` axes of several points at once.
template <class T>
__global__ void sum_moments(const Clouds<T> clouds, const Moments moments) {
  __shared__ double2 shares[kThreads];
  const int64_t cloud = blockIdx.x / moments.slices;
  const int begin = int(blockIdx.x % moments.slices) * moments.span, dim = clouds.dim;
  const int end = min(begin + moments.span, clouds.length(cloud));
  const int width = min(dim, kThreads), rows = kThreads / width, row = threadIdx.x / width;
  const T* points = clouds.cloud(cloud);
  for (int first_axis = 0; first_axis < dim; first_axis += width) {
    const int axis = first_axis + threadIdx.x % width;
    const bool works = row < rows && axis < dim;
    double2 sum = make_double2(0, 0);
    for (int point = begin + row; works && point < end; point += rows) {
      const double offset = double(points[int64_t(point) * dim + axis]) - points[axis];
      sum.x += offset, sum.y += offset * offset;
    }
    shares[threadIdx.x] = sum;
    __syncthreads();
    if (works && row == 0) {
      for (int r = 1; r < rows; ++r) {
        sum.x += shares[r * width + threadIdx.x].x, sum.y += shares[r * width + threadIdx.x].y;
      }
      moments.sums[int64_t(blockIdx.x) * dim + axis] = sum;
    }
    __syncthreads();
  }
}

// A warp per pair, a lane per axis.
template <class T>
__global__ void write_radii(const Clouds<T> clouds, const Pairs pairs, const Moments moments,
                            T* scales) {
  if (warp_in_grid() >= pairs.count) return;
  const int64_t cloud = pairs.cloud(warp_in_grid(), 1);
  const double length = max(clouds.length(cloud), 1);
  double variance = 0;
  for (int axis = lane_index(); axis < clouds.dim; axis += kWarp) {
    double sum = 0, squares = 0;
    for (int slice = 0; slice < moments.slices; ++slice) {
      const double2 share = moments.sums[(cloud * moments.slices + slice) * clouds.dim + axis];
      sum += share.x, squares += share.y;
    }
    variance += (squares - sum * (sum / length)) / length;
  }
  const T radius = T(sqrt(warp_sum(variance)));
  if (lane_index() == 0) scales[warp_in_grid()] = radius == 0 ? 1 : radius;
}

template <class T>
void measure_radii(const Context& context, Scratch& scratch, const Search<T>& search, T* scales) {
  const Clouds<T>& y = search.clouds[1];
  const int span = std::max({kWarp, 2 * kSliceTerms / y.dim, ceil_div(y.size, kThreads)});
  const int slices = std::max(1, ceil_div(y.size, span));
  const Moments moments{scratch.take<double2>(y.count * slices * y.dim), slices, span};
  launch(context, sum_moments<T>, {y.count * slices, kThreads}, y, moments);
  launch(context, write_radii<T>, grid_of(search.pairs.count * kWarp, kThreads), y, search.pairs,
         moments, scales);
}

// `sums` is (pairs, slices), and unused for a single slice.
template <class T, bool kGumbel>
__global__ void __launch_bounds__(kThreads, 2)
    sum_terms(const Task<T> task, const Score<T> score, const Components<T> components, int slices,
              double* sums) {
  const int64_t local = blockIdx.x / slices, pair = task.first_pair + local;
  const int slice = blockIdx.x % slices, k = task.k;
  const Direction<T> way = task.direction(local, 0);
  bool valid = way.searches(0);
  T scale = 1;
  if (kGumbel) {
    const bool measured = !score.given_scales && score.scale == 0;
    scale = measured             ? score.scales[pair]
            : score.given_scales ? score.given_scales[pair]
                                 : T(score.scale);
    if (!measured && slice == 0 && threadIdx.x == 0) score.scales[pair] = scale;
    valid = valid && scale > 0 && components.valid();
  }
  double total = valid ? 0 : kNaN<double>;
  for (int side = 0; side < 2 && valid; ++side) {
    if (!task.queries[side]) continue;
    const int queries = side ? way.candidate_count : way.query_count;
    const int candidates = side ? way.query_count : way.candidate_count;
    const T* distances = task.row(local, side, 0).distances;
    const int stride = slices * blockDim.x, start = slice * blockDim.x + threadIdx.x;
    const int rank_stride = stride % k;
    int rank = start % k;
    double sum = 0;
    for (int64_t entry = start; entry < int64_t(queries) * k; entry += stride) {
      if (!kGumbel && rank < candidates) sum += distances[entry];
      if (kGumbel && rank < candidates) {
        const T distance = distances[entry] / scale;
        for (int m = 0; m < components.per_rank; ++m) {
          sum += Gumbel<T>(components.at(rank, m), distance).value(score.term);
        }
      }
      rank -= rank >= k - rank_stride ? k - rank_stride : -rank_stride;
    }
    total += sum * score.weight(queries, candidates, k);
  }
  total = block_sum(total);
  if (threadIdx.x > 0) return;
  if (slices == 1) score.values[pair] = T(total);
  if (slices > 1) sums[blockIdx.x] = total;
}

}  // namespace

template <class T>
Components<T> prepare_components(const Context& context, Scratch& scratch, const Mixture& mixture,
                                 int ranks) {
  if (!mixture.table) return {nullptr, nullptr, component<T>(mixture, ranks, 0, 0), 1};
  auto* const table = scratch.take<Component<T>>(int64_t(ranks) * mixture.components);
  bool* const valid = scratch.take<bool>(1);
  launch(context, tabulate<T>, {1, kThreads}, mixture, ranks, table, valid);
  return {table, valid, {}, mixture.components};
}

template Components<float> prepare_components(const Context&, Scratch&, const Mixture&, int);
template Components<double> prepare_components(const Context&, Scratch&, const Mixture&, int);

}  // namespace pm::cuda

namespace pm {

template <class T>
void score(const Context& context, const Search<T>& search, const Score<T>& how) {
  using namespace cuda;
  select_device(context);
  Scratch scratch(context);
  const bool gumbel = how.term != Term::distance;
  Components<T> components{};
  if (gumbel) {
    components = prepare_components<T>(context, scratch, how.mixture, search.k);
    if (!how.given_scales && how.scale == 0) measure_radii(context, scratch, search, how.scales);
  }
  const int64_t entries = (int64_t(search.clouds[0].size) + search.clouds[1].size) * search.k;
  const int64_t wanted = ceil_div(entries * how.mixture.components, kSliceTerms);
  const int slices = int(std::clamp<int64_t>(wanted, 1, kMostSlices));
  const int threads = entries <= kThreads ? kWarp : kThreads;
  double* sums = nullptr;
  search_in_runs<T>(context, scratch, search, [&](const Task<T>& task) {
    const int64_t pairs = task.pairs.count;  // the first run is the largest
    if (slices > 1 && !sums) sums = scratch.take<double>(pairs * slices);
    launch(context, gumbel ? sum_terms<T, true> : sum_terms<T, false>, {pairs * slices, threads},
           task, how, components, slices, sums);
    if (slices == 1) return;
    launch(context, sum_slices<T>, {pairs, kWarp}, sums, slices, how.values + task.first_pair);
  });
}

template void score(const Context&, const Search<float>&, const Score<float>&);
template void score(const Context&, const Search<double>&, const Score<double>&);

}  // namespace pm
