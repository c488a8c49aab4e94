/* The portable long double is IEEE binary128, for which no target has instructions. It rounds to nearest. */
#include <math.h>

typedef unsigned _BitInt(256) Wide;

/* The value is digits * 2^exponent. The lowest digit may stand for any that were lost below it. */
typedef struct {
  Wide digits;
  int exponent;
  bool negative;
  enum { FINITE, INFINITE, NOT_A_NUMBER } kind;
} Number;

typedef struct { unsigned char fraction_bits, exponent_bits, stores_leading_one; } Format;
static const Format SINGLE = {23, 8}, DOUBLE = {52, 11}, X87 = {63, 15, true}, QUAD = {112, 15};

/* It is volatile so that no optimiser turns a test of the bits back into a comparison, which would call itself. */
typedef volatile union { float single; double real; long double quad; uint64_t halves[2]; } Bits;

static void shift_left(Wide *digits, int count) { *digits <<= count; }

static void shift_right(Wide *digits, int count) {
  Wide kept = count < 256 ? *digits >> count : 0, back = kept;
  shift_left(&back, count & 255);
  *digits = kept | (back != *digits);
}

static int length(const Wide *digits) { return 256 - __builtin_clzg(*digits, 256); }

static void unpack(Number *n, const Format *format, const Bits *bits) {
  int width = format->fraction_bits + format->stores_leading_one, most = (1 << format->exponent_bits) - 1;
  Wide all = (Wide)bits->halves[1] << 64 | bits->halves[0], one = 1;
  unsigned top = all >> width, exponent = top & most;
  shift_left(&one, format->fraction_bits);
  n->digits = all & (one - 1);
  n->kind = exponent != most ? FINITE : n->digits ? NOT_A_NUMBER : INFINITE;
  n->digits |= exponent ? one : 0;
  n->negative = top >> format->exponent_bits & 1;
  n->exponent = (exponent ? exponent : 1) - most / 2 - format->fraction_bits;
}

static void pack(Number *n, const Format *format, Bits *bits) {
  int fraction_bits = format->fraction_bits, most = (1 << format->exponent_bits) - 1;
  int exponent = n->exponent + length(&n->digits) - 1 + most / 2;
  exponent = exponent < 1 || !n->digits ? 1 : exponent;
  /* Two more digits stay, to round by. */
  int excess = exponent - most / 2 - fraction_bits - 2 - n->exponent;
  Wide digits = n->digits, one = 1;
  excess > 0 ? shift_right(&digits, excess) : shift_left(&digits, -excess & 255);
  digits = (digits + 1 + (digits >> 2 & 1)) >> 2;
  shift_left(&one, fraction_bits);
  /* The leading one, or the carry out of it, counts toward the exponent. */
  exponent += digits < one ? -1 : digits >= one * 2;
  if (n->kind != FINITE || exponent >= most)
    exponent = most, digits = n->kind == NOT_A_NUMBER ? one >> 1 : 0;
  digits = (digits & (one - 1)) | (format->stores_leading_one && exponent ? one : 0);
  Wide top = n->negative << format->exponent_bits | exponent;
  shift_left(&top, fraction_bits + format->stores_leading_one);
  bits->halves[0] = digits | top, bits->halves[1] = (digits | top) >> 64;
}

static void convert(Bits *bits, const Format *from, const Format *to) {
  Number n;
  unpack(&n, from, bits);
  pack(&n, to, bits);
}

static void from_quad(Number *n, long double x) {
  Bits bits = {.quad = x};
  unpack(n, &QUAD, &bits);
}

static long double to_quad(Number *n) {
  Bits bits;
  pack(n, &QUAD, &bits);
  return bits.quad;
}

static bool is_zero(const Number *n) { return n->kind == FINITE && !n->digits; }

/* Leaves the sum in a. */
static void add(Number *a, Number *b) {
  if (a->kind != FINITE || b->kind != FINITE) {
    bool cancels = a->kind == b->kind && a->negative != b->negative;
    *a = a->kind > b->kind ? *a : *b;
    a->kind = cancels ? NOT_A_NUMBER : a->kind;
    return;
  }
  int exponent = a->exponent > b->exponent ? a->exponent : b->exponent;
  a->digits <<= 8, b->digits <<= 8;
  shift_right(&a->digits, exponent - a->exponent);
  shift_right(&b->digits, exponent - b->exponent);
  a->exponent = exponent - 8;
  if (a->negative == b->negative)
    a->digits += b->digits;
  else if (a->digits < b->digits)
    a->digits = b->digits - a->digits, a->negative = b->negative;
  else
    a->digits -= b->digits, a->negative &= a->digits != 0;
}

static long double sum(long double x, long double y, bool negate) {
  Number a, b;
  from_quad(&a, x), from_quad(&b, y);
  b.negative ^= negate;
  add(&a, &b);
  return to_quad(&a);
}

HELPER long double __addtf3(long double x, long double y) { return sum(x, y, false); }
HELPER long double __subtf3(long double x, long double y) { return sum(x, y, true); }

HELPER long double __multf3(long double x, long double y) {
  Number a, b;
  from_quad(&a, x), from_quad(&b, y);
  bool has_zero = is_zero(&a) || is_zero(&b);
  a.kind = a.kind > b.kind ? a.kind : b.kind;
  a.kind = a.kind == INFINITE && has_zero ? NOT_A_NUMBER : a.kind;
  a.negative ^= b.negative, a.exponent += b.exponent, a.digits *= b.digits;
  return to_quad(&a);
}

HELPER long double __divtf3(long double x, long double y) {
  Number a, b;
  from_quad(&a, x), from_quad(&b, y);
  a.negative ^= b.negative;
  if (b.kind == NOT_A_NUMBER || (a.kind && b.kind) || (is_zero(&a) && is_zero(&b))) {
    a.kind = NOT_A_NUMBER;
  } else if (!a.kind && is_zero(&b)) {
    a.kind = INFINITE;
  } else if (b.kind) {
    a.digits = 0;
  } else if (!a.kind) {
    int room = 240 - length(&a.digits);
    shift_left(&a.digits, room);
    Wide quotient = a.digits / b.digits;
    a.digits = quotient | (quotient * b.digits != a.digits), a.exponent -= room + b.exponent;
  }
  return to_quad(&a);
}

static long compare(long double x, long double y, long if_unordered) {
  Number a, b;
  from_quad(&a, x), from_quad(&b, y);
  if (a.kind == NOT_A_NUMBER || b.kind == NOT_A_NUMBER)
    return if_unordered;
  b.negative ^= true;
  add(&a, &b);
  return a.kind == NOT_A_NUMBER || is_zero(&a) ? 0 : a.negative ? -1 : 1;
}

#define COMPARISON(name, if_unordered) \
  HELPER long __##name##tf2(long double x, long double y) { return compare(x, y, if_unordered); }
COMPARISON(eq, 1) COMPARISON(ne, 1) COMPARISON(lt, 1) COMPARISON(le, 1) COMPARISON(gt, -1) COMPARISON(ge, -1)
HELPER long __unordtf2(long double x, long double y) { return compare(x, y, 2) == 2; }

#define CONVERSION(name, From, from, FROM, To, to, TO) \
  HELPER To name(From x) { \
    Bits bits = {.halves = {0}}; \
    bits.from = x; \
    convert(&bits, &FROM, &TO); \
    return bits.to; \
  }
CONVERSION(__extendsftf2, float, single, SINGLE, long double, quad, QUAD)
CONVERSION(__extenddftf2, double, real, DOUBLE, long double, quad, QUAD)
CONVERSION(__trunctfsf2, long double, quad, QUAD, float, single, SINGLE)
CONVERSION(__trunctfdf2, long double, quad, QUAD, double, real, DOUBLE)
HELPER void __sotrim_from_x87(void *slot) { convert(slot, &X87, &QUAD); }
HELPER void __sotrim_to_x87(void *slot) { convert(slot, &QUAD, &X87); }

static void truncate_to_integer(Number *n, long double x) {
  from_quad(n, x);
  n->digits = n->exponent <= -256 ? 0 : n->exponent < 0 ? n->digits >> -n->exponent : n->digits << (n->exponent & 255);
  n->digits = n->negative ? -n->digits : n->digits;
}

#define INTEGER(T, fix, floatname) \
  HELPER T fix(long double x) { \
    Number n; \
    truncate_to_integer(&n, x); \
    return n.digits; \
  } \
  HELPER long double floatname(T x) { return to_quad(&(Number){.digits = x < 0 ? -(Wide)x : x, .negative = x < 0}); }
INTEGER(int32_t, __fixtfsi, __floatsitf)
INTEGER(uint32_t, __fixunstfsi, __floatunsitf)
INTEGER(int64_t, __fixtfdi, __floatditf)
INTEGER(uint64_t, __fixunstfdi, __floatunditf)
#ifdef __LP64__
INTEGER(__int128, __fixtfti, __floattitf)
INTEGER(unsigned __int128, __fixunstfti, __floatuntitf)
#endif

/* libc would answer for its own format, or write that through a pointer. */

long double WRAP(frexpl)(long double x, int *exponent) {
  Number n;
  from_quad(&n, x);
  *exponent = n.kind || !n.digits ? 0 : n.exponent + length(&n.digits);
  n.exponent -= *exponent;
  return to_quad(&n);
}

long double WRAP(scalblnl)(long double x, long exponent) {
  Number n;
  from_quad(&n, x);
  n.exponent += exponent > 50000 ? 50000 : exponent < -50000 ? -50000 : exponent;
  return to_quad(&n);
}

long double WRAP(scalbnl)(long double x, int exponent) { return WRAP(scalblnl)(x, exponent); }
long double WRAP(ldexpl)(long double x, int exponent) { return WRAP(scalblnl)(x, exponent); }

long double WRAP(truncl)(long double x) {
  Number n;
  from_quad(&n, x);
  if (n.exponent < 0)
    n.digits = n.exponent <= -256 ? 0 : n.digits >> -n.exponent, n.exponent = 0;
  return to_quad(&n);
}

long double WRAP(floorl)(long double x) {
  long double whole = WRAP(truncl)(x);
  return whole > x ? whole - 1 : whole;
}

long double WRAP(ceill)(long double x) { return -WRAP(floorl)(-x); }

long double WRAP(modfl)(long double x, long double *whole) {
  *whole = WRAP(truncl)(x);
  return copysignl(isinf(x) ? 0 : x - *whole, x);
}

long double WRAP(nextafterl)(long double x, long double y) {
  if (isunordered(x, y) || x == y)
    return x == y ? y : x + y;
  Bits bits = {.quad = x == 0 ? copysignl(0, y) : x};
  if (x == 0 || (x < y) == (x > 0))
    bits.halves[1] += ++bits.halves[0] == 0;
  else
    bits.halves[1] -= bits.halves[0]-- == 0;
  return bits.quad;
}

long double WRAP(nexttowardl)(long double x, long double y) { return WRAP(nextafterl)(x, y); }

#define ILOGB(T, s) \
  NATIVE(ilogb##s); \
  int WRAP(ilogb##s)(T x) { \
    int exponent = __native_ilogb##s(x); \
    return isnan(x) ? FP_ILOGBNAN : x == 0 ? FP_ILOGB0 : exponent; \
  }
ILOGB(float, f)
ILOGB(double, )
ILOGB(long double, l)

FOLDED bool has_x87(void) { return !android && (machine == X86_64 || machine == I386); }
FOLDED bool has_quad(void) { return IS_WIDE && !has_x87(); }

/* Makes what native code has stored in the slot a portable long double. */
FOLDED void adopt_long_double(void *slot) {
  if (!has_quad())
    convert(slot, has_x87() ? &X87 : &DOUBLE, &QUAD);
}
