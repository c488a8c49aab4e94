/* Results of one member that leave none of the usual traces. */
#include <setjmp.h>

struct id { int v; };
struct flags { unsigned on : 1; };
struct whole { int bits : 32; };

static jmp_buf escape;
static volatile int seen;

static struct id leave(int n) { seen = n, longjmp(escape, 1); }
static struct flags flags(int n) { return (struct flags){n == 7}; }
static int same(int n) { return n; }

static struct id (*volatile to_leave)(int) = leave;
static struct flags (*volatile to_flags)(int) = flags;
static int (*volatile to_same)(int) = same;

void through_c(void (*back)(void)) { back(), back(); }

int corners_of_c(void) {
  if (!setjmp(escape))
    to_leave(30);
  struct whole whole;
  whole.bits = to_same(9);
  struct flags list[] = {to_flags(7), to_flags(7)};
  return seen + whole.bits + to_flags(7).on + list[0].on + list[1].on;
}
