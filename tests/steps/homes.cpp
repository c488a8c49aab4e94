// Internal functions that hand pointers on, in each situation where a callee-saved register is at stake.
#include <csetjmp>
#include <cstdarg>
#include <stdexcept>

#define INTERNAL __attribute__((noinline)) static

struct State {
  volatile unsigned sum;
  State *other;
  jmp_buf *escape;
};

INTERNAL void add(State *state, unsigned n) { state->sum = state->sum * 31 + n; }

// Keeps a call from becoming a jump.
#define STAY ({ __asm__ volatile(""); })

INTERNAL void twice(State *state, unsigned n) {
  add(state, n);
  add(state, n + 1);
}

// On ARM these go through a register.
INTERNAL void often(State *state, unsigned n) {
  add(state, n), add(state, 2), add(state, 3), add(state, 4), add(state, 5), twice(state, 6), twice(state, 7);
}

INTERNAL void tail_of_other(State *state, unsigned n) { add(state->other, n); }

INTERNAL void swapped(State *one, State *other, unsigned depth) {
  add(one, depth);
  if (depth)
    swapped(other, one, depth - 1);
  twice(other, depth);
}

INTERNAL void thrower(State *state, unsigned n) {
  often(state, n);
  if (n % 3 == 0)
    throw std::runtime_error("three");
  twice(state->other, n);
}

struct Guard {
  State *state;
  ~Guard() { twice(state, 9); }
};

INTERNAL void cleans_up(State *state, unsigned n) {
  Guard guard{state};
  thrower(state->other, n);
  often(state, n);
}

INTERNAL void catcher(State *state, unsigned n) {
  try {
    cleans_up(state->other, n);
  } catch (const std::runtime_error &error) {
    add(state, *error.what());
  }
  often(state, n);
}

INTERNAL void leaps(State *state, unsigned n) {
  often(state, n);
  if (n & 1)
    longjmp(*state->escape, 1);
}

INTERNAL void lands(State *state, unsigned n) {
  jmp_buf escape;
  state->other->escape = &escape;
  if (!setjmp(escape))
    leaps(state->other, n);
  often(state, n);
}

INTERNAL void fill(volatile char *bytes, unsigned n) { bytes[0] = bytes[n - 1] = n; }

INTERNAL void realigned(State *state, unsigned n) {
  alignas(256) volatile char bytes[70000];
  fill(bytes, n + 1);
  often(state, bytes[n] + (reinterpret_cast<unsigned long>(bytes) & 255));
  add(state, bytes[0]);
}

INTERNAL void only_from_variable_frame(State *state, unsigned n) { twice(state, n), STAY; }

INTERNAL void variable_frame(State *state, unsigned n) {
  alignas(64) volatile char fixed[64];
  volatile char *bytes = static_cast<char *>(__builtin_alloca(n + 1));
  fill(bytes, n + 1), fill(fixed, 64);
  only_from_variable_frame(state, bytes[n] + fixed[63]);
}

INTERNAL void listed(State *state, ...) {
  va_list list;
  va_start(list, state);
  often(state, va_arg(list, unsigned));
  twice(va_arg(list, State *), 1);
  va_end(list);
}

struct Large {
  unsigned long words[5];
};

INTERNAL Large returns_large(State *state, unsigned n) {
  often(state, n);
  return {{n, state->sum, 3, 4, n}};
}

INTERNAL void after_wide(long long wide, double real, State *state) { often(state, wide + real), add(state, 1); }

INTERNAL void early_exit(State *state, unsigned n) {
  if (state->sum % 2 == n % 2)
    return;
  often(state, n), twice(state, n), STAY;
}

INTERNAL void through_pointer(State *state, unsigned n) { often(state, n), add(state, n), STAY; }
static void (*volatile pointer)(State *, unsigned) = through_pointer;

// These must run in a stack of constant depth.
INTERNAL void odd(State *state, unsigned n);
INTERNAL void even(State *state, unsigned n) {
  add(state, 1), add(state, 2), add(state, 3);
  if (n)
    odd(state->other, n - 1);
}
INTERNAL void odd(State *state, unsigned n) {
  add(state, 4), add(state, 5), add(state, 6);
  if (n)
    even(state->other, n - 1);
}

// The atomic loop splits the entry block, and so the frame gets a variable size after all.
INTERNAL void late_allocation(State *state, unsigned n) {
  static unsigned counter;
  alignas(64) volatile char fixed[512];
  __atomic_fetch_nand(&counter, n, __ATOMIC_SEQ_CST);
  volatile char *bytes = static_cast<char *>(__builtin_alloca(64));
  fill(bytes, 64), fill(fixed, 512);
  often(state, bytes[0] + fixed[0] + counter), add(state, 1), STAY;
}

static volatile unsigned rounds = 7;

extern "C" int run() {
  State one{1}, other{2, &one};
  one.other = &other;
  for (unsigned n = 0; n < rounds; n++)
    for (State *state : {&one, &other}) {
      tail_of_other(state, n), swapped(state, state->other, n), catcher(state, n), lands(state, n);
      realigned(state, n), variable_frame(state, n), listed(state, n, state->other), early_exit(state, n);
      add(state, returns_large(state, n).words[1]), after_wide(n, n * 0.5, state), pointer(state, n);
      late_allocation(state, n);
    }
#ifndef __i386__ // Its position-independent code has few tail calls.
  even(&one, rounds * 300000);
#endif
  return (one.sum ^ other.sum) % 1000003;
}
