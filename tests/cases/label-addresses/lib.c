#include <stdio.h>

enum { INC, NOP, TRACE, INC_TOO, TWICE, END, COUNT };

// The numbers keep the compiler from merging the handlers, and make no code.
#define INTERPRETER(name)                                                         \
  static long name(void *const *pc, long value, void *const **table) {            \
    static void *const handlers[] = {&&inc, &&nop, &&trace, &&inc_too, &&twice, &&end}; \
    if (table) return *table = handlers, 0;                                       \
    goto **pc++;                                                                  \
  inc: __asm__ volatile("" ::"i"(1)); value++; goto **pc++;                       \
  nop: __asm__ volatile("" ::"i"(2)); goto **pc++;                                \
  trace: __asm__ volatile("" ::"i"(3)); goto **pc++;                              \
  inc_too: __asm__ volatile("" ::"i"(4)); value++; goto **pc++;                   \
  twice: value *= 2; goto **pc++;                                                 \
  end: return value;                                                              \
  }
INTERPRETER(first)
INTERPRETER(second)

static long (*volatile const interpreters[])(void *const *, long, void *const **) = {first, second};

int run(void) {
  void *const *tables[2];
  for (int index = 0; index < 2; index++) {
    interpreters[index](0, 0, &tables[index]);
    if (interpreters[index](tables[index], 5, 0) != 14) return 1;
  }
  // A compiler may give empty handlers one address, so the pairs are only compared with the reference.
  for (int a = 0; a < 2 * COUNT; a++) {
    for (int b = 0; b < a; b++) {
      if (tables[a / COUNT][a % COUNT] == tables[b / COUNT][b % COUNT]) printf("labels %d and %d are equal\n", b, a);
    }
  }
  return tables[0][INC] == tables[0][INC_TOO];
}
