// One Gumbel component of GPS, D exp(-D) with D = alpha (d + delta)^beta, and its derivatives.
//
// With t = log D and g = e^t - 1 - t, the term is exp(-1 - g) and its shortfall from the peak is
// -expm1(-g) / e. Both follow from t without cancellation, and so does t itself near the peak, as
// log(alpha delta^beta) + beta log1p(d / delta).
#pragma once

#include "common/problem.h"

namespace pm {

template <class T>
struct Component {
  T level, beta, delta;  // t = level + beta * logarithm
  T rate;                // the logarithm is log1p(rate d), or log(d + delta) if this is 0
  T alpha, log_delta;    // log_delta is 0 when rate is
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
  return {T(near_peak ? at_zero : log_alpha),
          T(beta),
          T(delta),
          T(near_peak ? 1 / delta : 0),
          T(alpha),
          T(near_peak ? log_delta : 0),
          mixture.tied,
          alpha > 0 && alpha < huge && beta > 0 && beta < huge && delta >= 0 && delta < huge};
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
  V d, logarithm, t, excess, similarity;

  PM_INLINE Gumbel(const Component<T>& component, V distance) : c(component), d(distance) {
    logarithm = c.rate > 0 ? M::log1p(d * c.rate) : M::log(d + c.delta);
    // The term has underflowed to 0 at both clamps, which keep infinities out of the products.
    t = M::min(M::max(c.level + c.beta * logarithm, M::splat(-1000)), M::splat(7));
    excess = M::abs(t) < T(0.5) ? small_excess(t) : M::exp(t) - T(1) - t;
    similarity = M::exp(T(-1) - excess);
  }

  PM_INLINE V value(Term term) const {
    if (term == Term::gps) return similarity;
    return excess < T(0.5) ? (excess - small_excess(-excess)) * kPeak : kPeak - similarity;
  }

  // Derivatives of value(term). `delta` is 0 for a tied component, whose alpha and beta move it.
  struct Slopes {
    V distance, alpha, beta, delta;
  };

  PM_INLINE Slopes slopes(Term term) const {
    const T sign = term == Term::gps ? -1 : 1;
    const V zero{}, base = d + c.delta;
    const V by_t = (t + excess) * similarity * sign;
    const auto flat = by_t == zero;
    const V by_distance = flat ? zero : by_t * c.beta / base;
    if (c.tied) {
      const V share = flat ? zero : by_t * (d / base);
      return {by_distance, share / c.alpha, flat ? zero : by_t * logarithm + share * c.log_delta,
              zero};
    }
    const V at_origin = M::splat(c.beta == 1 ? -sign * c.alpha : 0);
    return {by_distance, by_t / c.alpha, flat ? zero : by_t * (logarithm + c.log_delta),
            base == zero ? at_origin : by_distance};
  }
};

}  // namespace pm
