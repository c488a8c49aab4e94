// Throws and catches inside itself, with little else of the runtime. C++14 still has exception specifications.
#include <exception>

static int trail;

struct Step {
  int digit;
  ~Step() { trail = trail * 10 + digit; }
};
struct Base { int code = 3; };
struct Pad { virtual ~Pad() {} };
struct Fault : Pad, Base {};

// The program's, which calls back.
extern "C" void through_native(void (*)(int), int);

[[gnu::noinline]] static void fail(int kind) {
  Step step{1};
  if (kind)
    throw Fault();
  throw "text";
}

[[gnu::noinline]] static double nest(int depth, double a, double b, long c, long d) {
  volatile char room[600] = {};
  Step step{2};
  if (depth)
    return nest(depth - 1, a + room[1], b * 2, c + 1, d + 2) + a * b + c * d;
  through_native(fail, 1);
  return 0;
}

[[gnu::noinline]] static void only_base() throw(int, Base) { fail(1); }
[[gnu::noinline]] static void only_int() throw(int) { fail(0); }

extern "C" int run() {
  volatile int seed = 2;
  // They stay in the registers that calls preserve.
  double a = seed * 0.5, b = seed * 1.5;
  long c = seed * 3, d = seed * 5;
  int score = 0;
  try {
    try {
      nest(2, a, b, c, d);
    } catch (const char *) {
      return -1;
    } catch (...) {
      Step step{4};
      throw;
    }
  } catch (const Base &base) {
    score += base.code == 3 && trail == 12224;
  }
  try {
    only_base();
  } catch (const Fault &) {
    score++;
  }
  std::set_unexpected([] { throw 5; });
  try {
    only_int();
  } catch (int number) {
    score += number == 5;
  }
  return score * 100 + a + b + c + d;
}
