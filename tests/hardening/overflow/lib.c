// Buffers that the program can overflow.

#include <string.h>

#include "../workload.h"

#ifdef __clang__
#define MARKED
#else
#define MARKED __attribute__((stack_protect))
#endif

EXPORT void fill(char *buffer, word size);

#define DEFINE(n)                                          \
  MARKED EXPORT word filled##n(word x) {                   \
    char buffer[16 * n];                                   \
    fill(buffer, sizeof buffer);                           \
    return n & 1 ? mix(buffer[0], x) : buffer[1] + noise;  \
  }                                                        \
  EXPORT word copied##n(const char *from, word size) {     \
    char buffer[16 * n];                                   \
    memcpy(buffer, from, size);                            \
    fill(buffer, 1);                                       \
    return buffer[1];                                      \
  }
EACH(DEFINE)
