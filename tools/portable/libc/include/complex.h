#pragma once
#include <sotrim/types.h>

#define complex _Complex
#define _Complex_I (__extension__ 1.0iF)
#define I _Complex_I
#define CMPLX(x, y) __builtin_complex((double)(x), (double)(y))
#define CMPLXF(x, y) __builtin_complex((float)(x), (float)(y))
#define CMPLXL(x, y) __builtin_complex((long double)(x), (long double)(y))

#define __COMPLEX_FUNCTIONS(real, s) \
  real cabs##s(real complex), carg##s(real complex), cimag##s(real complex), creal##s(real complex); \
  real complex cacos##s(real complex), cacosh##s(real complex), casin##s(real complex), casinh##s(real complex), \
    catan##s(real complex), catanh##s(real complex), ccos##s(real complex), ccosh##s(real complex), \
    cexp##s(real complex), clog##s(real complex), conj##s(real complex), cpow##s(real complex, real complex), \
    cproj##s(real complex), csin##s(real complex), csinh##s(real complex), csqrt##s(real complex), \
    ctan##s(real complex), ctanh##s(real complex);
__COMPLEX_FUNCTIONS(float, f)
__COMPLEX_FUNCTIONS(double, )
/* These work at the precision of double. */
__COMPLEX_FUNCTIONS(long double, l)
