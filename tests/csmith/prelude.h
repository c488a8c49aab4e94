// Comes before each generated program. Some of those never end, so loops use up fuel, which stops a program at the
// same place on every run.

#include <csmith.h>

extern __attribute__((visibility("default"))) long fuel;
extern __attribute__((visibility("default"), noreturn)) void run_out(void);

#define for(...) for (__VA_ARGS__) if (--fuel < 0) run_out(); else
#define goto if (--fuel < 0) run_out(); else goto
