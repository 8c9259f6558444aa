#pragma once

#include <cstdint>

namespace pm {

// Rearranges `ids`, which index rows of `points`, along a Hilbert curve. Equal points keep their
// order. The coordinates must be finite.
template <class T>
void sort_along_curve(const T* points, int dim, int32_t* ids, int count, int threads);

}  // namespace pm
