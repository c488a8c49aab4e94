/* MIPS takes the portable NAN for a signalling one. These are the functions that make a number of a quiet NaN only. */
#include <complex.h>
#include <math.h>

#define IGNORING_NAN(T, suffix) \
  T ADAPT(fmax##suffix)(T x, T y) { return isnan(x) || y > x ? y : x; } \
  T ADAPT(fmin##suffix)(T x, T y) { return isnan(x) || y < x ? y : x; } \
  T ADAPT(pow##suffix)(T x, T y) { return x == 1 || y == 0 ? 1 : pow##suffix(x, y); } \
  T ADAPT(hypot##suffix)(T x, T y) { return isinf(x) || isinf(y) ? INFINITY : hypot##suffix(x, y); }
IGNORING_NAN(float, f)
IGNORING_NAN(double, )
IGNORING_NAN(long double, l)

float ADAPT(cabsf)(float complex z) { return ADAPT(hypotf)(__real__ z, __imag__ z); }
double ADAPT(cabs)(double complex z) { return ADAPT(hypot)(__real__ z, __imag__ z); }
