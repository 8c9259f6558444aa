// A launch's shared memory. Blocks run one after another, so a __shared__ variable is a static one;
// shared.ld gathers those of all kernels into one region, to be poisoned before each block.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <random>
#include <vector>

extern "C" uint64_t pm_shared_begin[], pm_shared_end[];

namespace emulator {

// As floats and integers: hugely negative; NaN and -1; tiny and far out of range.
constexpr uint64_t kPoisons[] = {0xfefefefefefefefe, ~uint64_t(0), 0x0101010101010101};

// Loops stand where memcpy and memcmp might, which AddressSanitizer would stop at its red zones.
class SharedMemory {
 public:
  SharedMemory(size_t dynamic_bytes, std::mt19937_64& random) : dynamic_bytes_(dynamic_bytes) {
    for (uint64_t& word : pattern_) word = kPoisons[random() % 3];
    void* memory;
    if (posix_memalign(&memory, 16, dynamic_bytes + kFence)) throw std::bad_alloc();
    dynamic_.reset(static_cast<unsigned char*>(memory));
    poison_dynamic(dynamic_bytes + kFence);
    for (uint64_t* row = pm_shared_begin; row < pm_shared_end; row += kRow) poison_row(row);
  }

  void* dynamic() const { return dynamic_.get(); }

  // Notes the rows that the first block wrote, and counts its bytes: the kernel has at least those.
  size_t find_static_use() {
    size_t bytes = 0;
    for (uint64_t* row = pm_shared_begin; row < pm_shared_end; row += kRow) {
      uint64_t changed = 0;
      for (int i = 0; i < kRow; ++i) changed |= row[i] ^ pattern_[i];
      if (!changed) continue;
      used_.push_back(row);
      for (size_t i = 0; i < sizeof pattern_; ++i) {
        bytes += reinterpret_cast<unsigned char*>(row)[i] != pattern_byte(i);
      }
    }
    return bytes;
  }

  bool overrun() const {
    for (size_t i = dynamic_bytes_; i < dynamic_bytes_ + kFence; ++i) {
      if (dynamic_.get()[i] != pattern_byte(i)) return true;
    }
    return false;
  }

  void poison_again() {
    for (uint64_t* row : used_) poison_row(row);
    poison_dynamic(dynamic_bytes_);
  }

 private:
  static constexpr int kRow = 32;  // words; shared.ld aligns the region to rows
#ifdef PM_SANITIZE
  static constexpr size_t kFence = 0;
#else
  static constexpr size_t kFence = 256;
#endif

  unsigned char pattern_byte(size_t offset) const { return pattern_[offset / 8 % kRow]; }

  void poison_row(uint64_t* row) const {
    for (int i = 0; i < kRow; ++i) row[i] = pattern_[i];
  }

  void poison_dynamic(size_t bytes) {
    const auto* pattern = reinterpret_cast<const unsigned char*>(pattern_);
    for (size_t done = 0; done < bytes; done += sizeof pattern_) {
      std::copy_n(pattern, std::min(sizeof pattern_, bytes - done), dynamic_.get() + done);
    }
  }

  uint64_t pattern_[kRow];
  size_t dynamic_bytes_;
  std::unique_ptr<unsigned char, void (*)(void*)> dynamic_{nullptr, free};
  std::vector<uint64_t*> used_;
};

}  // namespace emulator
