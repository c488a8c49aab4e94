#pragma once
#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "layouts.h"
#include "numbers.h"

/* Takes the place of the import of this name, which is the one that it has on ARM. */
#define ADAPT(name) __sotrim_mips_##name
#define COUNT(array) (sizeof(array) / sizeof *(array))

#define NAME_FOR_MIPS(name, value) MIPS_##name = (int)(value),
enum { ALL_NUMBERS(NAME_FOR_MIPS) };

/* The sides of a pair. A translation is told the side that it translates to. */
typedef enum { PORTABLE, MIPS } Side;
typedef int Pair[2];
#define PAIR(name, value) {name, MIPS_##name},

static inline const int *find(const Pair *pairs, size_t count, Side side, int number) {
  for (size_t i = 0; i < count; i++)
    if (pairs[i][side] == number)
      return pairs[i];
  return NULL;
}

/* A number that has no name on its own side takes one that has none on the other, so every number can come back. */
static inline int renumber(const Pair *pairs, size_t count, Side to, int number) {
  const int *pair = find(pairs, count, !to, number);
  if (pair)
    return pair[to];
  while ((pair = find(pairs, count, to, number)))
    number = pair[!to];
  return number;
}

/* A bit that has a meaning only on the other side is dropped. */
static inline int move_flags(const Pair *pairs, size_t count, Side to, int flags) {
  int listed = 0, moved = 0;
  for (size_t i = 0; i < count; i++) {
    listed |= pairs[i][PORTABLE] | pairs[i][MIPS];
    if ((flags & pairs[i][!to]) == pairs[i][!to])
      moved |= pairs[i][to];
  }
  return (flags & ~listed) | moved;
}

/* Defines `int name(Side to, int value)` for a list of numbers.h. */
#define TRANSLATION(name, method, LIST) \
  static int name(Side to, int value) { \
    static const Pair pairs[] = {LIST(PAIR)}; \
    return method(pairs, COUNT(pairs), to, value); \
  }

/* errno itself always holds MIPS's numbers. */
static inline int fail_with(int mips_error) {
  errno = mips_error;
  return -1;
}
