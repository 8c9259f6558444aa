// Uninitialised scratch memory, aligned for any vector.
#pragma once

#include <sys/mman.h>

#include <cstdlib>
#include <memory>
#include <new>

#include "common/math.h"

namespace pm {

template <class T>
class Buffer {
 public:
  Buffer() = default;

  explicit Buffer(size_t count) {
    const size_t bytes = count * sizeof(T);
    // Faulting in small pages one by one can cost more than the search that uses them.
    const size_t alignment = bytes >= kHugePage ? kHugePage : 64;
    const size_t padded = bytes >= kHugePage ? round_up(bytes, kHugePage) : bytes;
    block_.reset(std::malloc(padded + alignment));
    if (!block_) throw std::bad_alloc();
    data_ = reinterpret_cast<T*>(round_up(reinterpret_cast<uintptr_t>(block_.get()), alignment));
#ifdef MADV_HUGEPAGE
    if (alignment == kHugePage) madvise(data_, padded, MADV_HUGEPAGE);
#endif
  }

  T* data() const { return data_; }
  T& operator[](size_t index) const { return data_[index]; }

 private:
  static constexpr size_t kHugePage = 2 << 20;
  struct Free {
    void operator()(void* block) const { std::free(block); }
  };
  std::unique_ptr<void, Free> block_;
  T* data_ = nullptr;
};

}  // namespace pm
