// CUDA's warp operations. The last lane to arrive works out the results of all.
#pragma once

#include "builtins.h"

namespace emulator {

template <class T>
uint64_t to_bits(T value) {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8);
  uint64_t bits = 0;
  memcpy(&bits, &value, sizeof(T));
  return bits;
}

template <class T>
T from_bits(uint64_t bits) {
  T value;
  memcpy(&value, &bits, sizeof(T));
  return value;
}

inline int lane() { return thread_index.x % 32; }

// Reading from a lane that takes no part gives an undefined value on a card, and poison here.
inline void resolve_shuffle(Lanes& lanes, unsigned present) {
  for (unsigned left = present; left; left &= left - 1) {
    const int lane = __builtin_ctz(left), source = lanes.sources[lane];
    lanes.results[lane] = present >> source & 1 ? lanes.values[source] : 0xfefefefefefefefe;
  }
}

inline void resolve_match(Lanes& lanes, unsigned present) {
  for (unsigned left = present; left; left &= left - 1) {
    const int lane = __builtin_ctz(left);
    unsigned equal = 0;
    for (int other = 0; other < 32; ++other) {
      equal |= unsigned(lanes.values[other] == lanes.values[lane]) << other;
    }
    lanes.results[lane] = equal & present;
  }
}

template <class T, class Combine>
void resolve_reduction(Lanes& lanes, unsigned present) {
  T total = from_bits<T>(lanes.values[__builtin_ctz(present)]);
  for (unsigned left = present & (present - 1); left; left &= left - 1) {
    total = Combine()(total, from_bits<T>(lanes.values[__builtin_ctz(left)]));
  }
  for (unsigned left = present; left; left &= left - 1) {
    lanes.results[__builtin_ctz(left)] = to_bits(total);
  }
}

template <class Combine, class T>
T reduce(unsigned mask, T value) {
  return from_bits<T>(collect(resolve_reduction<T, Combine>, mask, to_bits(value)));
}

// `source` counts from the start of the lane's group; outside the group a lane keeps its own value.
template <class T>
auto shuffle(unsigned mask, T value, int64_t source, int width) {
  if (width < 1 || width > 32 || (width & (width - 1))) fail("a shuffle's width is no power of 2");
  const int from = source >= 0 && source < width ? (lane() & -width) + source : lane();
  return from_bits<decltype(+value)>(collect(resolve_shuffle, mask, to_bits(+value), from));
}

struct Least {
  template <class T>
  T operator()(T a, T b) const {
    return min(a, b);
  }
};

struct Greatest {
  template <class T>
  T operator()(T a, T b) const {
    return max(a, b);
  }
};

}  // namespace emulator

template <class T>
auto __shfl_sync(unsigned mask, T value, int source, int width = 32) {
  return emulator::shuffle(mask, value, source & (width - 1), width);
}

template <class T>
auto __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = 32) {
  return emulator::shuffle(mask, value, (emulator::lane() & (width - 1)) - int(delta % 32), width);
}

template <class T>
auto __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = 32) {
  return emulator::shuffle(mask, value, (emulator::lane() & (width - 1)) + delta % 32, width);
}

// Alone among the shuffles, this one may read from an earlier group.
template <class T>
auto __shfl_xor_sync(unsigned mask, T value, int flipped, int width = 32) {
  const int lane = emulator::lane(), source = (lane ^ flipped) & 31;
  return emulator::shuffle(mask, value, source > (lane | (width - 1)) ? lane : source, 32);
}

inline void __syncwarp(unsigned mask = ~0u) {
  emulator::collect([](emulator::Lanes&, unsigned) {}, mask, 0);
}

inline unsigned __ballot_sync(unsigned mask, int predicate) {
  return emulator::reduce<std::bit_or<>>(mask, unsigned(predicate != 0) << emulator::lane());
}
inline int __any_sync(unsigned mask, int predicate) { return __ballot_sync(mask, predicate) != 0; }
inline int __all_sync(unsigned mask, int predicate) { return __ballot_sync(mask, !predicate) == 0; }

// A card promises no convergence, so the lane alone is a possible answer.
inline unsigned __activemask() { return 1u << emulator::lane(); }

template <class T>
unsigned __match_any_sync(unsigned mask, T value) {
  return emulator::collect(emulator::resolve_match, mask, emulator::to_bits(value));
}

#define PM_REDUCTION(name, T, Combine) \
  inline T name(unsigned mask, T value) { return emulator::reduce<Combine>(mask, value); }
PM_REDUCTION(__reduce_add_sync, int, std::plus<>)
PM_REDUCTION(__reduce_add_sync, unsigned, std::plus<>)
PM_REDUCTION(__reduce_min_sync, int, emulator::Least)
PM_REDUCTION(__reduce_min_sync, unsigned, emulator::Least)
PM_REDUCTION(__reduce_max_sync, int, emulator::Greatest)
PM_REDUCTION(__reduce_max_sync, unsigned, emulator::Greatest)
PM_REDUCTION(__reduce_and_sync, unsigned, std::bit_and<>)
PM_REDUCTION(__reduce_or_sync, unsigned, std::bit_or<>)
PM_REDUCTION(__reduce_xor_sync, unsigned, std::bit_xor<>)
