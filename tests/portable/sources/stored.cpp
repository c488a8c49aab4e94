// The source of fixtures/portable-v2.abc. It throws an exception of its own making, and brings the few parts of the
// runtime that this takes, so that the fixture holds no code of libc++.
#include <stdlib.h>

extern "C" int __sotrim_throw(void *);

static int trail;
struct Step {
  int digit;
  virtual ~Step() { trail = trail * 10 + digit; }
};
static struct Start {
  Start() { trail = atoi("3"); }
} start;

[[gnu::noinline]] static div_t fail(int top) {
  alignas(16) static char exception[128];
  Step step;
  step.digit = top % 10;
  __sotrim_throw(exception);
  return {top, 0};
}

extern "C" int run() {
  try {
    Step step;
    step.digit = 2;
    return fail(div(23, 2).quot).quot;
  } catch (...) {
    return trail;
  }
}

#pragma GCC visibility push(hidden)
extern "C" {
void *__cxa_begin_catch(void *exception) noexcept { return exception; }
void __cxa_end_catch() {}
void __cxa_throw(void *, void *, void *) { abort(); }
void __cxa_rethrow() { abort(); }
void *__cxa_allocate_exception(size_t) noexcept { abort(); }
}
struct _Unwind_Exception;
namespace __cxxabiv1 {
bool __isOurExceptionClass(const _Unwind_Exception *) { return false; }
}
namespace std {
void terminate() noexcept { abort(); }
void __terminate(void (*)()) noexcept { abort(); }
void __unexpected(void (*)()) { abort(); }
void (*get_terminate() noexcept)() { return abort; }
}
void operator delete(void *, size_t) noexcept { abort(); }
