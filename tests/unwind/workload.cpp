// Frames of every shape, in families that are alike enough for the passes to share their code.

#include <alloca.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#define APART __attribute__((noinline))

namespace {

long (*host)(long);
volatile long noise = 3;
long cleaned;
struct Record { long key, sum, count; char name[24]; } records[8];

struct Guard {
  long amount;
  APART ~Guard() { cleaned += amount; }
};
template <int N> struct Failure { long value; };

APART long mix(long a, long b) { return (a * 31) ^ (b + noise); }
APART long mix_many(long a, long b, long c, long d, long e, long f, long g, long h, long i, long j) {
  return mix(a + b * c - d, e) + mix(f ^ g, h) * i - j;
}

template <int N> APART long leaf(long x) {
  volatile long slots[4 + N];
  for (int i = 0; i < 4 + N; i++) slots[i] = x * i + N;
  Record &record = records[x & 7];
  record.sum += record.key * 5 + slots[x & 3];
  record.count ^= record.sum >> 3;
  return record.count + N;
}

template <int N> APART long frameless(long x, long y) {
  Record &record = records[(x + N) & 7];
  record.sum += record.key * 7 + y;
  record.count ^= record.sum >> 2;
  record.key = (record.count & 0xff) * 9 + (record.sum & 0xf0);
  return record.key - N * y;
}

template <int N> APART long saving(long a, long b) {
  long c = mix(a, b), d = mix(c, N), e = mix(d, a), f = N & 1 ? mix(e, c) : b;
  Record &record = records[c & 7];
  record.sum += record.key * 5 + d;
  memset(record.name, int(e), 8 + (d & 15));
  return mix_many(a, b, c, d, e, f, N, 7, c, d) + a + b + c + d + e + f;
}

template <int N> APART long early(long x) {
  if (x % 3 == N % 3) return N;
  long kept = mix(x, N);
  return x & 1 ? frameless<N>(kept, x) : saving<N>(x, kept) + kept;
}

template <int N> APART long sized(long x) {
  char *bytes = static_cast<char *>(alloca(16 + (x & 63)));
  memset(bytes, N, 16);
  return mix(bytes[x & 15], x) + leaf<N>(x);
}

template <int N> APART long large(long x) {
  alignas(N & 1 ? 64 : 8) volatile char bytes[5000 * (N + 1)];
  bytes[x & 1023] = char(N);
  return mix(x, N) + bytes[x & 1023];
}

template <int N> APART long floating(long x) {
  double a = double(x & 255) * 1.5, b = a + N;
  long c = mix(x & 255, N) & 0xfff;
  return long(a * double(mix(c, 1) & 0xff) + b);
}

APART long variadic(int count, ...) {
  va_list list;
  va_start(list, count);
  long sum = 0;
  while (count--) sum = mix(sum, va_arg(list, long));
  va_end(list);
  return sum;
}

template <int N> APART long choose(long x) {
  switch (x % 9) {
    case 0: return leaf<N>(x);
    case 1: return saving<N>(x, 2) + 1;
    case 2: return early<N>(x) * 3;
    case 3: return sized<N>(x) - x;
    case 4: return large<N>(x) ^ x;
    case 5: return floating<N>(x) + mix(x, x);
    case 6: return variadic(3, x, long(N), x + 1);
    case 7: return host(x) + x;
    default: return early<N>(x + 1) + early<N>(x + 2);
  }
}

template <int N> APART long throwing(long x) {
  Guard guard{x + N};
  long kept = mix(x, N);
  if (x % 3 == 1) throw Failure<N % 2>{kept};
  if (x % 3 == 2) throw int(N);
  return kept + saving<N>(x, kept);
}

template <int N> APART long catching(long x) {
  long kept = mix(x, 5), more = mix(kept, N);
  try {
    Guard guard{kept & 15};
    return throwing<N>(x) + more;
  } catch (const Failure<0> &failure) {
    return failure.value + kept;
  } catch (int number) {
    return number + more;
  }
}

template <int N> APART long recursive(long x) { return x < 2 ? frameless<N>(x, 1) : mix(recursive<N>(x - 1), x) * x; }

jmp_buf escape;
APART long jumping(long x) {
  if (mix(x, 1) != 1) longjmp(escape, 1);
  return x;
}

template <int N> long family() {
  long sum = recursive<N>(3);
  for (long x = 0; x < 9; x++) sum = mix(sum, choose<N>(x + 9 * N));
  for (long x = 0; x < 3; x++) {
    try {
      sum += catching<N>(x);
    } catch (...) {
      sum++;
    }
  }
  return sum;
}

}  // namespace

extern "C" long workload_callback(long x) { return saving<0>(x, 9) + catching<0>(1); }

extern "C" long workload(long (*callback)(long)) {
  host = callback;
  cleaned = 0;
  memset(records, 0, sizeof records);
  if (!setjmp(escape)) cleaned = jumping(4) + 1;
  long sum = family<0>();
  sum ^= family<1>();
  sum ^= family<2>();
  sum ^= family<3>();
  return sum + cleaned;
}
