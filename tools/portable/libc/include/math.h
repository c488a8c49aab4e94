#pragma once
#include <sotrim/types.h>

typedef float float_t;
typedef double double_t;

#define HUGE_VAL __builtin_huge_val()
#define HUGE_VALF __builtin_huge_valf()
#define HUGE_VALL __builtin_huge_vall()
#undef INFINITY
#undef NAN
#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")
#define FP_NAN 0
#define FP_INFINITE 1
#define FP_ZERO 2
#define FP_SUBNORMAL 3
#define FP_NORMAL 4
/* The support library turns each target's answers into these. */
#define FP_ILOGB0 (-__INT_MAX__)
#define FP_ILOGBNAN __INT_MAX__
#define MATH_ERRNO 1
#define MATH_ERREXCEPT 2
#define math_errhandling __BY_LIBC(MATH_ERRNO | MATH_ERREXCEPT, MATH_ERREXCEPT)

#define M_E 2.718281828459045
#define M_LOG2E 1.4426950408889634
#define M_LOG10E 0.4342944819032518
#define M_LN2 0.6931471805599453
#define M_LN10 2.302585092994046
#define M_PI 3.141592653589793
#define M_PI_2 1.5707963267948966
#define M_PI_4 0.7853981633974483
#define M_1_PI 0.3183098861837907
#define M_2_PI 0.6366197723675814
#define M_2_SQRTPI 1.1283791670955126
#define M_SQRT2 1.4142135623730951
#define M_SQRT1_2 0.7071067811865476

#define fpclassify(x) __builtin_fpclassify(FP_NAN, FP_INFINITE, FP_NORMAL, FP_SUBNORMAL, FP_ZERO, x)
#define isfinite(x) __builtin_isfinite(x)
#define isinf(x) __builtin_isinf_sign(x)
#define isnan(x) __builtin_isnan(x)
#define isnormal(x) __builtin_isnormal(x)
#define signbit(x) __builtin_signbit(x)
#define isgreater(x, y) __builtin_isgreater(x, y)
#define isgreaterequal(x, y) __builtin_isgreaterequal(x, y)
#define isless(x, y) __builtin_isless(x, y)
#define islessequal(x, y) __builtin_islessequal(x, y)
#define islessgreater(x, y) __builtin_islessgreater(x, y)
#define isunordered(x, y) __builtin_isunordered(x, y)

#define __REAL_FUNCTIONS(T, s) \
  T acos##s(T), acosh##s(T), asin##s(T), asinh##s(T), atan##s(T), atan2##s(T, T), atanh##s(T), cbrt##s(T), ceil##s(T), \
    copysign##s(T, T), cos##s(T), cosh##s(T), erf##s(T), erfc##s(T), exp##s(T), exp2##s(T), expm1##s(T), fabs##s(T), \
    fdim##s(T, T), floor##s(T), fma##s(T, T, T), fmax##s(T, T), fmin##s(T, T), fmod##s(T, T), frexp##s(T, int *), \
    hypot##s(T, T), ldexp##s(T, int), lgamma##s(T), log##s(T), log10##s(T), log1p##s(T), log2##s(T), logb##s(T), \
    modf##s(T, T *), nan##s(const char *), nearbyint##s(T), nextafter##s(T, T), nexttoward##s(T, long double), \
    pow##s(T, T), remainder##s(T, T), remquo##s(T, T, int *), rint##s(T), round##s(T), scalbln##s(T, long), \
    scalbn##s(T, int), sin##s(T), sinh##s(T), sqrt##s(T), tan##s(T), tanh##s(T), tgamma##s(T), trunc##s(T); \
  int ilogb##s(T); \
  long lrint##s(T), lround##s(T); \
  __extension__ long long llrint##s(T), llround##s(T);
__REAL_FUNCTIONS(float, f)
__REAL_FUNCTIONS(double, )
__REAL_FUNCTIONS(long double, l)

double j0(double), j1(double), jn(int, double), y0(double), y1(double), yn(int, double), lgamma_r(double, int *);
void sincos(double, double *, double *), sincosf(float, float *, float *);
extern int signgam;
