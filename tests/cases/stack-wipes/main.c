#include <stdio.h>

enum { DEPTH = 128 };

volatile long secret = 0x5ec2e7, sink;

void careless(void);
extern void (*const careful[])(void);

// Counts the copies of the secret in the stack that the last call used, and clears it.
__attribute__((noinline)) static int sweep(void) {
  long stale[DEPTH];
  int count = 0;
  __asm__ volatile("" ::"r"(stale) : "memory");
  for (int i = 0; i < DEPTH; i++) {
    count += stale[i] == secret;
    stale[i] = 0;
  }
  __asm__ volatile("" ::"r"(stale) : "memory");
  return count;
}

// The gap keeps the function's frame below the registers that `sweep` saves.
__attribute__((noinline)) static void call_lower(void (*function)(void)) {
  long gap[16];
  function();
  __asm__ volatile("" ::"r"(gap) : "memory");
}

static int leftovers(void (*function)(void)) {
  sweep();
  call_lower(function);
  return sweep();
}

int main(void) {
  if (!leftovers(careless)) return puts("the sweep finds nothing");
  for (int index = 0; careful[index]; index++) {
    if (leftovers(careful[index])) return printf("function %d leaves the secret behind\n", index);
  }
}
