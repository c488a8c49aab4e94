#include "shared.h"

SWIFTCALL struct four make_four(long x) { return (struct four){x + 1, x + 2, x + 3, x + 4}; }

REGCALL struct five make_five(long x) { return (struct five){x + 1, x + 2, x + 3, x + 4, x + 5}; }

REGCALL struct nine make_nine(long x) {
  return (struct nine){x + 1, x + 2, x + 3, x + 4, x + 5, x + 6, x + 7, x + 8, x + 9};
}

SWIFTCALL struct reals make_reals(double x) { return (struct reals){x + 1, x + 2, x + 3, x + 4}; }

REGCALL long weigh(long a, long b, long c, long d, long e, long f, long g, long h, long i) {
  return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + 8 * h + 9 * i;
}

int count_faults_inside(long x) { return count_faults(x); }
