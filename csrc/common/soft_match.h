// The rules of `approxmatch`, as PointFlow's released kernel applies them.
//
// Every source i (a point of x) starts with a supply and every target j (a point of y) with a
// capacity, both from starting_mass(). Then, in each of kRounds rounds, with
// K_ij = affinity(|x_i - y_j|^2, sharpness(round)):
//
//   1. offer_i  = offer(supply_i, sum over j of K_ij capacity_j)
//   2. (intake_j, capacity_j) = settle(capacity_j, sum over i of K_ij offer_i)
//   3. the mass K_ij offer_i intake_j moves from i to j, and
//      supply_i = remainder(supply_i, offer_i * sum over j of K_ij intake_j)
//
// The cost adds mass times Euclidean distance over all rounds, so the plan is never stored. With
// the plan fixed, x_i's gradient adds mass * (x_i - y_j) * inverse_distance(), and y_j's the
// negative of that. Mass that is left after the last round never moves and costs nothing.
//
// Two shortcuts change no result. Step 3 and the next round's step 1 can share one pass and one
// exponential, through previous_affinity(). A point with nothing left takes no further part.
#pragma once

#include "common/transport.h"

namespace pm::soft {

constexpr int kRounds = 9;

// Added to both divisors.
template <class T>
constexpr T kGuard = T(1e-9);

// Affinities under exp(-kReach) count as 0. The guard caps an offer at 1e9 times its supply, so the
// mass that they would move is below rounding.
template <class T>
constexpr T kReach = sizeof(T) == 4 ? 44 : 68;

// A remainder below this counts as 0, which keeps subnormal numbers out of the sums.
template <class T>
constexpr T kDust = sizeof(T) == 4 ? T(1e-12) : T(1e-24);

// 4^7 in round 0, down to 4^-1 in round 8. It goes on to round kRounds, for previous_affinity().
template <class T>
PM_INLINE T sharpness(int round) {
  return T(1 << 2 * (kRounds - round)) / 16;
}

// Each point of the smaller cloud stands for a whole number of points of the larger one. The
// division rounds down, so the two totals differ unless one length divides the other.
template <class T>
PM_INLINE T starting_mass(int length, int other_length) {
  return T(other_length > length ? other_length / length : 1);
}

// `squared` may be +inf.
template <class V, class T>
PM_INLINE V affinity(V squared, T sharpness) {
  const V exponent = squared * sharpness;
  const V value = Math<V>::exp(-Math<V>::min(exponent, Math<V>::splat(kReach<T>)));
  return exponent < kReach<T> ? value : V{};
}

// The affinity of the round before, whose sharpness was four times greater.
template <class V>
PM_INLINE V previous_affinity(V affinity) {
  using T = typename Math<V>::Scalar;
  const T faintest = sizeof(T) == 4 ? T(1.67e-5) : T(4.14e-8);  // exp(-kReach / 4)
  const V kept = affinity > faintest ? affinity : V{};
  return (kept * kept) * (kept * kept);
}

template <class T>
PM_INLINE T offer(T supply, T reachable_capacity) {
  return supply / (reachable_capacity + kGuard<T>);
}

template <class T>
PM_INLINE T remainder(T mass, T spent) {
  return mass - spent > kDust<T> ? mass - spent : T(0);
}

template <class T>
struct Settlement {
  T intake, capacity;
};

// An oversubscribed target scales down what it takes, and is then full.
template <class T>
PM_INLINE Settlement<T> settle(T capacity, T offered) {
  const T demand = offered * capacity;
  const T share = Math<T>::min(capacity / (demand + kGuard<T>), T(1));
  return {share * capacity, remainder(capacity, demand)};
}

// Finite even where the square overflowed, so that a mass of 0 costs 0.
template <class V>
PM_INLINE V distance(V squared) {
  return Math<V>::sqrt(Math<V>::min(squared, Math<V>::splat(1e30f)));
}

// The gradient of a distance of 0 is 0.
template <class V>
PM_INLINE V inverse_distance(V distance) {
  return distance > V{} ? Math<V>::splat(1) / distance : V{};
}

}  // namespace pm::soft
