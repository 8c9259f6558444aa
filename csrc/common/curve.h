// Positions along a Hilbert curve, by Skilling's transform ("Programming the Hilbert curve", 2004).
#pragma once

#include "common/math.h"

namespace pm {

// `cell` holds `axes` grid coordinates of `bits` bits each and is overwritten. U is an integer, or
// a vector of them, with room for axes * bits bits besides any sign; past 32 bits, the caller
// finishes with code ^ code >> 32.
template <class U>
PM_INLINE U hilbert_code(U* cell, int axes, int bits) {
  U code{};
  for (int bit = bits - 1; bit >= 0; --bit) {
    const U lower = U{} + ((1 << bit) - 1);
    for (int axis = 0; axis < axes; ++axis) {
      const U set = (cell[axis] >> bit) & 1;
      code = (code << 1) | set;
      // A set bit mirrors the first axis below this level; a clear one swaps it with this axis.
      const U swapping = (set - 1) & lower, mirrored = cell[0] ^ lower;
      const U other = cell[axis];
      if (axis) cell[axis] = (cell[0] & swapping) | (other & ~swapping);
      cell[0] = (other & swapping) | (mirrored & ~swapping);
    }
  }
  for (int shift = 1; shift < 32; shift *= 2) code ^= code >> shift;  // from Gray code
  return code;
}

}  // namespace pm
