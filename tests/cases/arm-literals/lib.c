#include <arm_neon.h>

#define FOUR(step, n) step(4 * n) step(4 * n + 1) step(4 * n + 2) step(4 * n + 3)
#define SIXTEEN(step, n) FOUR(step, (4 * n)) FOUR(step, (4 * n + 1)) FOUR(step, (4 * n + 2)) FOUR(step, (4 * n + 3))
#define MANY(step, n) SIXTEEN(step, (4 * n)) SIXTEEN(step, (4 * n + 1)) SIXTEEN(step, (4 * n + 2)) SIXTEEN(step, (4 * n + 3))

static volatile double real;
static volatile float single;
static volatile unsigned whole;

// Far longer than a load reaches, with no branch in the source for a pool to follow.
#define CONSTANTS(n) real = real * 0.5 + 1.0001 * (n); single += 0.3f * (n); whole ^= whole * 3 + 0x01234567u * (n);
double straight(void) {
    MANY(CONSTANTS, 0) MANY(CONSTANTS, 1)
    return real + single + whole;
}

unsigned vectors(unsigned v) {
    uint32x4_t factors = {0x01020304, 77, 0xdeadbeef, 5}, terms = {9, 0x10000001, 3, 0xfffffff};
    uint32x4_t sum = vmlaq_u32(terms, vdupq_n_u32(v), factors);
    return vgetq_lane_u32(sum, 0) ^ vgetq_lane_u32(sum, 1) ^ vgetq_lane_u32(sum, 2) ^ vgetq_lane_u32(sum, 3);
}

unsigned long long pair(unsigned long long v) { return v < 0x123456789abcdefull ? v + 0xfedcba9876543ull : v ^ 0x1111222233334444ull; }

#define STIR(n) whole = whole * 5 + (n);
#define CASE(n) case n: STIR(n) if (whole & 1) continue; STIR(n + 1) break;
unsigned cases(const unsigned char *program) {
    for (;;) {
        switch (*program++) {
        MANY(CASE, 0)
        case 64: MANY(STIR, 1) break;
        case 65: continue;
        default: return whole;
        }
        switch (whole % 7) {
        case 0: STIR(1) break;
        case 1: whole += 11; break;
        case 2: whole ^= 12; break;
        case 3: MANY(STIR, 2) break;
        case 4: whole -= 14; break;
        case 5: whole |= 15; break;
        }
    }
}
