// What nvcc gives every file, apart from the warp operations and atomics.
#pragma once

#include <math.h>

#include <cfenv>
#include <cfloat>
#include <climits>
#include <cstring>
#include <memory>  // spells __noinline__ in attributes, so it comes before the macro
#include <type_traits>

#include "machine.h"

#define __host__
#define __device__
#define __global__
#define __constant__
#define __grid_constant__
#define __forceinline__ inline
#define __noinline__
// A launch has only the kernel's address, so the bound is left there as one no-op for each warp.
#define __launch_bounds__(...) \
  __attribute__((patchable_function_entry(emulator::bound_in_warps(__VA_ARGS__))))
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_assume(condition) ((condition) ? void() : emulator::fail("a false assumption"))
#define __shared__ static __attribute__((abi_tag("pm_shared")))

static const emulator::Index &threadIdx = emulator::thread_index, &blockIdx = emulator::block_index,
                             &blockDim = emulator::block_size, &gridDim = emulator::grid_size;
constexpr int warpSize = 32;

#define PM_CALL_SITE const char *file = __builtin_FILE(), int line = __builtin_LINE()
inline void __syncthreads(PM_CALL_SITE) { emulator::barrier(false, file, line); }
inline int __syncthreads_count(int p, PM_CALL_SITE) { return emulator::barrier(p, file, line); }
inline int __syncthreads_or(int p, PM_CALL_SITE) { return emulator::barrier(p, file, line) > 0; }
inline int __syncthreads_and(int p, PM_CALL_SITE) { return !emulator::barrier(!p, file, line); }

inline void __threadfence() { emulator::pause(false); }
inline void __threadfence_block() { emulator::pause(false); }
inline void __nanosleep(unsigned) { emulator::pause(false); }
[[noreturn]] inline void __trap() { emulator::fail("__trap() was called"); }

// Aligned as on a card, so that the sanitised build finds a misaligned vector access.
#define PM_VECTORS(name, T)                                                     \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };                            \
  struct name##3 { T x, y, z; };                                                \
  struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; }; \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; }                    \
  inline name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }            \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
PM_VECTORS(float, float)
PM_VECTORS(double, double)
PM_VECTORS(int, int)
PM_VECTORS(uint, unsigned)
PM_VECTORS(short, short)
PM_VECTORS(ushort, unsigned short)
PM_VECTORS(uchar, unsigned char)
PM_VECTORS(longlong, long long)
PM_VECTORS(ulonglong, unsigned long long)

#define PM_LOAD(name)        \
  template <class T>         \
  T name(const T* address) { \
    return *address;         \
  }
PM_LOAD(__ldg)
PM_LOAD(__ldca)
PM_LOAD(__ldcg)
PM_LOAD(__ldcs)
PM_LOAD(__ldcv)

#define PM_STORE(name)                                 \
  template <class T>                                   \
  void name(T* address, std::common_type_t<T> value) { \
    *address = value;                                  \
  }
PM_STORE(__stcg)
PM_STORE(__stcs)
PM_STORE(__stwt)

#define PM_BIT_CAST(name, From, To) \
  inline To name(From value) { return __builtin_bit_cast(To, value); }
PM_BIT_CAST(__float_as_int, float, int)
PM_BIT_CAST(__float_as_uint, float, unsigned)
PM_BIT_CAST(__int_as_float, int, float)
PM_BIT_CAST(__uint_as_float, unsigned, float)
PM_BIT_CAST(__double_as_longlong, double, long long)
PM_BIT_CAST(__longlong_as_double, long long, double)
inline int __double2hiint(double a) { return __double_as_longlong(a) >> 32; }
inline int __double2loint(double a) { return int(__double_as_longlong(a)); }
inline double __hiloint2double(int high, int low) {
  return __longlong_as_double(uint64_t(high) << 32 | unsigned(low));
}

inline int __popc(unsigned a) { return __builtin_popcount(a); }
inline int __popcll(unsigned long long a) { return __builtin_popcountll(a); }
inline int __ffs(int a) { return __builtin_ffs(a); }
inline int __ffsll(long long a) { return __builtin_ffsll(a); }
inline int __clz(int a) { return a ? __builtin_clz(a) : 32; }
inline int __clzll(long long a) { return a ? __builtin_clzll(a) : 64; }
inline unsigned __umulhi(unsigned a, unsigned b) { return uint64_t(a) * b >> 32; }
inline unsigned __brev(unsigned a) {
  unsigned reversed = 0;
  for (int bit = 0; bit < 32; ++bit) reversed |= (a >> bit & 1) << (31 - bit);
  return reversed;
}

// Like a card's, these prefer a number to a NaN.
template <class A, class B, class T = decltype(A() + B())>
T min(A a, B b) {
  return T(a) < T(b) || b != b ? T(a) : T(b);
}
template <class A, class B, class T = decltype(A() + B())>
T max(A a, B b) {
  return T(a) > T(b) || b != b ? T(a) : T(b);
}

inline float rsqrtf(float a) { return 1 / sqrtf(a); }
inline float rsqrt(float a) { return rsqrtf(a); }
inline double rsqrt(double a) { return 1 / sqrt(a); }
inline float __fdividef(float a, float b) { return a / b; }
inline float __saturatef(float a) { return min(max(a, 0.f), 1.f); }
inline float __frcp_rn(float a) { return 1 / a; }
inline float __frsqrt_rn(float a) { return rsqrtf(a); }
#define __expf expf  // glibc declares these names but does not export them
#define __logf logf
#define __log2f log2f
#define __powf powf

namespace emulator {

template <class T>
T opaque(T value) {
  const volatile T copy = value;
  return copy;
}

// The volatiles keep the arithmetic between the two changes of mode.
template <class T, class Operation, class... Operands>
T rounded(int mode, Operation operation, Operands... operands) {
  if (mode == FE_TONEAREST) return T(operation(operands...));
  fesetround(mode);
  const T result = opaque(T(operation(opaque(operands)...)));
  fesetround(FE_TONEAREST);
  return result;
}

}  // namespace emulator

#define PM_ARITHMETIC(T, prefix, fused, suffix, mode)                                              \
  inline T prefix##add##suffix(T a, T b) { return emulator::rounded<T>(mode, std::plus(), a, b); } \
  inline T prefix##sub##suffix(T a, T b) {                                                         \
    return emulator::rounded<T>(mode, std::minus(), a, b);                                         \
  }                                                                                                \
  inline T prefix##mul##suffix(T a, T b) {                                                         \
    return emulator::rounded<T>(mode, std::multiplies(), a, b);                                    \
  }                                                                                                \
  inline T prefix##div##suffix(T a, T b) {                                                         \
    return emulator::rounded<T>(mode, std::divides(), a, b);                                       \
  }                                                                                                \
  inline T prefix##sqrt##suffix(T a) {                                                             \
    return emulator::rounded<T>(mode, [](T x) { return sqrt(x); }, a);                             \
  }                                                                                                \
  inline T fused##suffix(T a, T b, T c) {                                                          \
    return emulator::rounded<T>(mode, [](T x, T y, T z) { return fma(x, y, z); }, a, b, c);        \
  }
#define PM_ROUNDING(suffix, mode)                                         \
  PM_ARITHMETIC(float, __f, __fmaf, suffix, mode)                         \
  PM_ARITHMETIC(double, __d, __fma, suffix, mode)                         \
  inline float __double2float##suffix(double a) {                         \
    return emulator::rounded<float>(mode, [](double x) { return x; }, a); \
  }
PM_ROUNDING(_rn, FE_TONEAREST)
PM_ROUNDING(_rd, FE_DOWNWARD)
PM_ROUNDING(_ru, FE_UPWARD)
PM_ROUNDING(_rz, FE_TOWARDZERO)

#include "atomics.h"
#include "warp.h"
