// The rules of the epsilon-scaling auction that every backend follows.
//
// Points of one cloud bid for points of the other. An object's value to a bidder is its distance
// plus its price, and lower is better. Prices are never negative, and bids raise them. For any
// prices,
//   mean(each bidder's best value) - mean(prices) <= the mean cost of every matching,
// and a matching whose bidders all hold a value within epsilon of their best is within epsilon of
// that bound. Each phase lowers epsilon and keeps the prices.
#pragma once

#include <cfloat>

#include "common/problem.h"

namespace pm {

// The largest relative error of one rounding.
template <class T>
constexpr double kRoundoff = (sizeof(T) == 4 ? FLT_EPSILON : DBL_EPSILON) / 2;

// What is known of a pair's optimum, as means over its points.
struct Bracket {
  double lower, upper;
};

PM_INLINE bool certified(double lower_bound, double cost, double rtol) {
  return cost < kInfinity<double> && cost - lower_bound <= rtol * cost;
}

constexpr int kLargestLead = 64;  // epsilons

// The price after a bid for the `best` value, when every other object's is at least `second`.
// The step never rounds away, and its cap keeps an isolated point's price from costing precision.
template <class T>
PM_INLINE T raised_price(T price, T best, T second, T epsilon) {
  const T lead = second - best, cap = kLargestLead * epsilon, visible = T(4 * kRoundoff<T>) * best;
  return price + ((lead < cap ? lead : cap) + (epsilon > visible ? epsilon : visible));
}

// `upper` is the cost of any matching.
PM_INLINE double first_epsilon(double upper) { return upper / 4; }

// The same, where the nearest neighbours' bound is known and a long first phase may raise epsilon.
PM_INLINE double first_epsilon(Bracket known) {
  return ::fmin(::fmax(4 * known.lower, known.upper / 1024), known.upper / 2);
}

// The gap shrinks in step with epsilon, so the last phases aim just inside the tolerance. A gap
// under a quarter of epsilon shrinks more slowly than that.
PM_INLINE double next_epsilon(double epsilon, Bracket known, double rtol) {
  const double gap = known.upper - known.lower;
  const double expected = ::fmax(gap, ::fmin(2 * gap, epsilon / 4));
  const double wanted = 1.15 * expected / (rtol * known.upper);
  if (!(wanted < 50)) return epsilon / 6;
  return epsilon / (wanted > 7 ? ::sqrt(wanted) : wanted > 1.5 ? wanted : 1.5);
}

// Whether a phase at this epsilon could still tighten the bracket, in the precision T.
template <class T>
PM_INLINE bool resolvable(double epsilon, double mean_best_value) {
  return epsilon > kRoundoff<T> * mean_best_value && T(epsilon) > 0;
}

// In a round, every point that is without a partner bids once. Late rounds have few bidders, so the
// default budget counts bids: 10 to 40 a point give a 1% certificate.
PM_INLINE bool out_of_budget(int64_t rounds, int64_t bids, int points, int64_t max_rounds) {
  return max_rounds > 0 ? rounds >= max_rounds : bids >= 4096 * (int64_t(points) + 64);
}

// The largest relative error of a distance computed in T, short of underflow.
template <class T>
PM_INLINE double distance_error(int dim) {
  return ::expm1((dim + 3.0) * kRoundoff<T>);
}

// The most that underflow adds to such a distance, or takes from it.
template <class T>
PM_INLINE double underflow_error(int dim, Distance distance) {
  const double lost = dim * (sizeof(T) == 4 ? double(FLT_MIN) : DBL_MIN);
  return distance == Distance::euclidean ? ::sqrt(lost) : lost;
}

// The dual bound, less all that rounding can have added. Values are T(distance) + price rounded to
// T; the means are taken in double, and no term passes through more than `additions` roundings.
template <class T>
PM_INLINE double safe_lower_bound(double mean_best_value, double mean_price, int64_t additions,
                                  int dim, Distance distance) {
  const double summing = (additions + 4) * kRoundoff<double> * (mean_best_value + mean_price);
  const double dual = mean_best_value - mean_price - kRoundoff<T> * mean_best_value - summing;
  const double bound = dual / (1 + distance_error<T>(dim)) - underflow_error<T>(dim, distance);
  return bound > 0 ? bound : 0;
}

// A mean of distances computed in T, plus all that rounding can have taken.
template <class T>
PM_INLINE double safe_cost(double mean_distance, int64_t additions, int dim) {
  return mean_distance * (1 + distance_error<T>(dim) + (additions + 2) * kRoundoff<double>);
}

// The nearest T on one side of a number that is not negative.
template <class T>
PM_INLINE T rounded_down(double value) {
  const T nearest = T(value);
  if constexpr (sizeof(T) == 4) return nearest > value ? ::nextafterf(nearest, 0) : nearest;
  return nearest;
}

template <class T>
PM_INLINE T rounded_up(double value) {
  const T nearest = T(value);
  if constexpr (sizeof(T) == 4) return nearest < value ? ::nextafterf(nearest, INFINITY) : nearest;
  return nearest;
}

}  // namespace pm
