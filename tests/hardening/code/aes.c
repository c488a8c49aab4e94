// AES rounds whose inputs come from the caller, and so may have been written 32 bits at a time.

#include <arm_neon.h>

#define DEFINE(n) \
  uint8x16_t encrypt##n(uint8x16_t data, uint8x16_t key) { return vaesmcq_u8(vaeseq_u8(data, key)) + n; }
DEFINE(1) DEFINE(2) DEFINE(3) DEFINE(4)
