// Chamfer and GPS: each pair's distances are summed right after its search.
#include <cmath>

#include "cpu/search.h"
#include "cpu/terms.h"

namespace pm {
namespace {

// Offsets from the first point keep far-off clouds precise, and make equal points give exactly 0.
template <class T, class Dim>
double rms_radius(const T* points, int64_t length, Dim dim) {
  constexpr int kRows = 8;  // summed side by side
  std::vector<double> scratch(2 * kRows * size_t(dim));
  double *sums = scratch.data(), *squares = sums + kRows * int64_t(dim);
  std::vector<T> origins(kRows * size_t(dim));
  for (size_t i = 0; i < origins.size(); ++i) origins[i] = points[i % dim];
  const auto add = [&](const T* rows, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      const double offset = double(rows[i]) - origins[i];
      sums[i] += offset, squares[i] += offset * offset;
    }
  };
  const int64_t whole = length - length % kRows;
  for (int64_t row = 0; row < whole; row += kRows) add(points + row * dim, kRows * int64_t(dim));
  add(points + whole * dim, (length - whole) * dim);

  double variance = 0;
  for (int64_t axis = 0; axis < dim; ++axis) {
    double sum = 0, square = 0;
    for (int row = 0; row < kRows; ++row)
      sum += sums[row * int64_t(dim) + axis], square += squares[row * int64_t(dim) + axis];
    variance += (square - sum * sum / length) / length;
  }
  return variance > 0 ? std::sqrt(variance) : 0;
}

template <class T>
T scale_of(const Search<T>& search, const Score<T>& score, const Found<T>& found) {
  if (score.given_scales) return score.given_scales[found.pair];
  if (score.scale != 0) return score.scale;
  if (found.spoiled || !found.lengths[1]) return 1;
  const Clouds<T>& y = search.clouds[1];
  const T* points = y.cloud(search.pairs.cloud(found.pair, 1));
  const T radius = y.dim == 3
                       ? rms_radius(points, found.lengths[1], std::integral_constant<int, 3>{})
                       : rms_radius(points, found.lengths[1], y.dim);
  return radius > 0 ? radius : 1;
}

}  // namespace

template <class T>
void score(const Context& context, const Search<T>& search, const Score<T>& how) {
  const int k = search.k, per_rank = how.mixture.components;
  const auto components = components_of(how, k);
  const bool valid =
      std::all_of(components.begin(), components.end(), [](const auto& c) { return c.valid; });

  search_pairs<T>(context, search, [&](const Found<T>& found) {
    T scale = 1;
    if (how.term != Term::distance) scale = how.scales[found.pair] = scale_of(search, how, found);
    if (found.spoiled || !found.lengths[0] || !found.lengths[1] || !valid ||
        !(scale > 0 && scale < kInfinity<T>)) {
      how.values[found.pair] = kNaN<T>;
      return;
    }
    double value = 0;
    for (int side = 0; side < 2; ++side) {
      if (!search.queries[side]) continue;
      const int length = found.lengths[side], ranks = std::min(k, found.lengths[1 - side]);
      const auto [sum] = sum_rows<T, 1>(length, found.threads, [&](int64_t first) {
        Vec<T> terms{};
        for (int rank = 0; rank < ranks; ++rank) {
          const Vec<T> distances = load_rank(found.distances[side], first, length, k, rank);
          if (how.term == Term::distance) {
            terms += distances;
            continue;
          }
          for (int m = 0; m < per_rank; ++m)
            terms += Gumbel<Vec<T>>(components[int64_t(rank) * per_rank + m], distances / scale)
                         .value(how.term);
        }
        return std::array<Vec<T>, 1>{terms};
      });
      value += sum * how.weight(length, found.lengths[1 - side], k);
    }
    how.values[found.pair] = value;
  });
}

template void score(const Context&, const Search<float>&, const Score<float>&);
template void score(const Context&, const Search<double>&, const Score<double>&);

}  // namespace pm
