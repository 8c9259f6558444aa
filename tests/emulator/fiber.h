// Threads of execution that are switched by hand, with no system call.
#pragma once

#include <sanitizer/asan_interface.h>
#include <sanitizer/common_interface_defs.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <new>

namespace emulator {

// A fiber that was never started stands for the caller's own stack.
class Fiber {
 public:
  // Makes the next switch to this fiber call `entry`, which must never return.
  void start(void (*entry)(), int number) {
    if (!stack_) {
      void* const pages = mmap(nullptr, kGuard + kStack, PROT_READ | PROT_WRITE,
                               MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
      if (pages == MAP_FAILED || mprotect(pages, kGuard, PROT_NONE)) throw std::bad_alloc();
      stack_ = static_cast<char*>(pages) + kGuard;
      size_ = kStack - number % 61 * 64;  // staggered, or all tops would share one cache set
    }
#ifdef PM_SANITIZE
    __asan_unpoison_memory_region(stack_, size_);  // of the frames that a failed launch left
#endif
    entry_ = entry;
  }

  __attribute__((noinline)) void switch_to(Fiber& next) {
    if (__builtin_setjmp(registers_) == 0) next.resume(*this);
    arrive();
  }

 private:
  static constexpr size_t kGuard = 64 << 10, kStack = 256 << 10;

  __attribute__((noinline)) void resume(Fiber& from) {
    previous_ = &from;
#ifdef PM_SANITIZE
    __sanitizer_start_switch_fiber(nullptr, stack_, size_);
#endif
    if (!entry_) __builtin_longjmp(registers_, 1);
    static ucontext_t context;
    static void (*entry)();
    entry = entry_, entry_ = nullptr;
    getcontext(&context);
    context.uc_stack = {};
    context.uc_stack.ss_sp = const_cast<void*>(stack_);
    context.uc_stack.ss_size = size_;
    makecontext(&context, +[] { arrive(), entry(); }, 0);
    setcontext(&context);
  }

  static void arrive() {
#ifdef PM_SANITIZE
    __sanitizer_finish_switch_fiber(nullptr, &previous_->stack_, &previous_->size_);
#endif
  }

  static inline Fiber* previous_;
  void* registers_[5];
  void (*entry_)() = nullptr;
  const void* stack_ = nullptr;
  size_t size_ = 0;
};

}  // namespace emulator
