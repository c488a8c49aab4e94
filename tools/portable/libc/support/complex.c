/* What clang calls to multiply and divide complex numbers, with the infinities of C11's annex G. */
#include <complex.h>
#include <math.h>

#define UNIT(s, x) copysign##s(isinf(x) ? 1 : 0, x)
#define NUMBER(s, x) (isnan(x) ? copysign##s(0, x) : x)

#define ARITHMETIC(T, s, mode) \
  T complex __mul##mode##3(T a, T b, T c, T d) { \
    T ac = a * c, bd = b * d, ad = a * d, bc = b * c, x = ac - bd, y = ad + bc; \
    bool first = isinf(a) || isinf(b), second = isinf(c) || isinf(d); \
    if (isnan(x) && isnan(y) && (first || second || isinf(ac) || isinf(bd) || isinf(ad) || isinf(bc))) { \
      a = first ? UNIT(s, a) : NUMBER(s, a), b = first ? UNIT(s, b) : NUMBER(s, b); \
      c = second ? UNIT(s, c) : NUMBER(s, c), d = second ? UNIT(s, d) : NUMBER(s, d); \
      x = INFINITY * (a * c - b * d), y = INFINITY * (a * d + b * c); \
    } \
    return __builtin_complex(x, y); \
  } \
  T complex __div##mode##3(T a, T b, T c, T d) { \
    /* Dividing by the larger part first keeps the denominator from overflowing. */ \
    bool by_real = fabs##s(c) >= fabs##s(d); \
    T ratio = by_real ? d / c : c / d, scale = by_real ? c + d * ratio : c * ratio + d; \
    T x = (by_real ? a + b * ratio : a * ratio + b) / scale, y = (by_real ? b - a * ratio : b * ratio - a) / scale; \
    if (isnan(x) && isnan(y)) { \
      if (c == 0 && d == 0) { \
        x = copysign##s(INFINITY, c) * a, y = copysign##s(INFINITY, c) * b; \
      } else if ((isinf(a) || isinf(b)) && isfinite(c) && isfinite(d)) { \
        a = UNIT(s, a), b = UNIT(s, b); \
        x = INFINITY * (a * c + b * d), y = INFINITY * (b * c - a * d); \
      } else if ((isinf(c) || isinf(d)) && isfinite(a) && isfinite(b)) { \
        c = UNIT(s, c), d = UNIT(s, d); \
        x = 0 * (a * c + b * d), y = 0 * (b * c - a * d); \
      } \
    } \
    return __builtin_complex(x, y); \
  }
ARITHMETIC(float, f, sc)
ARITHMETIC(double, , dc)
ARITHMETIC(long double, l, tc)

/* No target but AArch64 has the portable long double complex. */
#define BY_DOUBLE(name) long double complex WRAP(name##l)(long double complex z) { return name(z); }
BY_DOUBLE(cacos) BY_DOUBLE(cacosh) BY_DOUBLE(casin) BY_DOUBLE(casinh) BY_DOUBLE(catan) BY_DOUBLE(catanh) BY_DOUBLE(ccos)
BY_DOUBLE(ccosh) BY_DOUBLE(cexp) BY_DOUBLE(clog) BY_DOUBLE(cproj) BY_DOUBLE(csin) BY_DOUBLE(csinh) BY_DOUBLE(csqrt)
BY_DOUBLE(ctan) BY_DOUBLE(ctanh)
long double complex WRAP(cpowl)(long double complex x, long double complex y) { return cpow(x, y); }
long double complex WRAP(conjl)(long double complex z) { return __builtin_complex(__real__ z, -__imag__ z); }
long double WRAP(cabsl)(long double complex z) { return hypotl(__real__ z, __imag__ z); }
long double WRAP(cargl)(long double complex z) { return atan2l(__imag__ z, __real__ z); }
long double WRAP(creall)(long double complex z) { return __real__ z; }
long double WRAP(cimagl)(long double complex z) { return __imag__ z; }
