// CUDA's atomics. Only one fiber runs at a time, so they are plain updates that may hand over.
#pragma once

#include "builtins.h"

namespace emulator {

template <class T>
T replace(T* address, T value) {
  const T old = *address;
  *address = value;
  pause(memcmp(&old, &value, sizeof(T)) != 0);
  return old;
}

}  // namespace emulator

#define PM_ATOMIC(name, result)                             \
  template <class T>                                        \
  T name(T* address, std::common_type_t<T> value) {         \
    [[maybe_unused]] const T old = *address;                \
    return emulator::replace(address, T(result));           \
  }                                                         \
  template <class T>                                        \
  T name##_block(T* address, std::common_type_t<T> value) { \
    return name(address, value);                            \
  }
PM_ATOMIC(atomicAdd, old + value)
PM_ATOMIC(atomicSub, old - value)
PM_ATOMIC(atomicMin, min(old, value))
PM_ATOMIC(atomicMax, max(old, value))
PM_ATOMIC(atomicAnd, (old & value))
PM_ATOMIC(atomicOr, old | value)
PM_ATOMIC(atomicXor, old ^ value)
PM_ATOMIC(atomicExch, value)
PM_ATOMIC(atomicInc, old >= value ? 0 : old + 1)
PM_ATOMIC(atomicDec, old == 0 || old > value ? value : old - 1)

template <class T>
T atomicCAS(T* address, std::common_type_t<T> expected, std::common_type_t<T> value) {
  return emulator::replace(address, *address == expected ? value : *address);
}
