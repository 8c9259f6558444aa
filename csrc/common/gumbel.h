// One Gumbel component of GPS, D exp(-D) with D = alpha (d + delta)^beta, and its derivatives.
//
// With u = D - 1, the term's shortfall from its peak 1/e is exp(-D) (e^u - 1 - u), which a series
// gives without cancellation. So that u has none either, it is (alpha delta - 1) + alpha d if beta
// is 1, and otherwise expm1(t), where near the peak t = log(alpha delta^beta) + beta log1p(d /
// delta).
#pragma once

#include <cfloat>

#include "common/problem.h"

namespace pm {

template <class T>
struct Component {
  T level, beta, delta;  // t = level + beta * logarithm
  T rate;                // the logarithm is log1p(rate d), or log(d + delta) if this is 0
  T alpha, log_delta;    // log_delta is 0 when rate is
  T u_at_zero;
  bool tied, valid;
};

template <class T>
PM_INLINE Component<T> component(const Mixture& mixture, int ranks, int rank, int index) {
  double alpha = mixture.alpha, beta = mixture.beta, delta = mixture.delta;
  if (mixture.table) {
    const int64_t plane = int64_t(ranks) * mixture.components;
    const double* entry = mixture.table + int64_t(rank) * mixture.components + index;
    alpha = entry[0], beta = entry[plane], delta = entry[2 * plane];
  }
  const double log_alpha = ::log(alpha);
  const double log_delta = mixture.tied ? -log_alpha / beta : ::log(delta);
  if (mixture.tied) delta = ::exp(log_delta);
  const double at_zero = mixture.tied ? 0 : log_alpha + beta * log_delta;
  const bool near_peak = ::fabs(at_zero) < 1;
  const double huge = kInfinity<double>;
  constexpr double kLeast = sizeof(T) == 4 ? FLT_MIN : DBL_MIN;
  return {T(near_peak ? at_zero : log_alpha),
          T(beta),
          T(delta),
          T(near_peak ? ::fmin(::fmax(1 / delta, kLeast), 1 / kLeast) : 0),
          T(alpha),
          T(near_peak ? log_delta : 0),
          T(::expm1(at_zero)),
          mixture.tied,
          alpha > 0 && alpha < huge && beta > 0 && beta < huge &&
              (mixture.tied || (delta >= 0 && delta < huge))};
}

// e^t - 1 - t for |t| < 1/2, by its series.
template <class V>
PM_INLINE V small_excess(V t) {
  using M = Math<V>;
  using T = typename M::Scalar;
  V sum = M::splat(1);
  PM_UNROLL
  for (int n = sizeof(T) == 4 ? 8 : 15; n > 2; --n) sum = M::fma(sum, t * (T(1) / n), M::splat(1));
  return sum * t * t * T(0.5);
}

// A component at the distance d, which is already divided by the scale.
template <class V>
struct Gumbel {
  using M = Math<V>;
  using T = typename M::Scalar;
  static constexpr T kPeak = T(0.36787944117144232160);

  const Component<T>& c;
  V d, u, decay, similarity;

  PM_INLINE Gumbel(const Component<T>& component, V distance) : c(component), d(distance) {
    // The term has underflowed to 0 at each clamp, which keeps infinities out of the products.
    V power;
    if (c.beta == 1) {
      power = M::min(c.alpha * (d + c.delta), M::splat(1000));
      u = M::min(c.alpha * d + c.u_at_zero, M::splat(1000));
    } else {
      const V t = M::min(M::max(c.level + c.beta * logarithm(), M::splat(-1000)), M::splat(7));
      power = M::exp(t);
      u = M::abs(t) < T(0.5) ? t + small_excess(t) : power - T(1);
    }
    decay = M::exp(-power);
    similarity = power * decay;
  }

  PM_INLINE V logarithm() const {
    if (c.rate == 0) return M::log(d + c.delta);
    const V near = M::log1p(d * c.rate);
    if (c.rate < T(1e15)) return near;
    // A small beta can put delta below T's range, where only its logarithm is left.
    const V far = M::log(d) - c.log_delta;
    return far > T(40) ? far : near;
  }

  PM_INLINE V value(Term term) const {
    if (term == Term::gps) return similarity;
    return M::abs(u) < T(0.5) ? decay * small_excess(u) : kPeak - similarity;
  }

  // Derivatives of value(term). `delta` is 0 for a tied component, whose alpha and beta move it.
  struct Slopes {
    V distance, alpha, beta, delta;
  };

  PM_INLINE Slopes slopes(Term term) const {
    const T sign = term == Term::gps ? -1 : 1;
    const V zero{}, base = d + c.delta;
    const V by_t = u * similarity * sign;
    const auto flat = by_t == zero;
    const V by_distance = flat ? zero : by_t * c.beta / base;
    if (c.tied) {
      const V share = flat ? zero : by_t * (d / base);
      return {by_distance, share / c.alpha, flat ? zero : by_t * logarithm() + share * c.log_delta,
              zero};
    }
    const V at_origin = M::splat(c.beta == 1 ? -sign * c.alpha : 0);
    return {by_distance, by_t / c.alpha, flat ? zero : by_t * (logarithm() + c.log_delta),
            base == zero ? at_origin : by_distance};
  }
};

}  // namespace pm
