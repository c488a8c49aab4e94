// Calls that caller and callee could take differently. With FIRST defined it is one source file, and without it the other.
// `run` returns a bit for each that goes wrong.
#include <stdlib.h>

struct Id { int v; };
struct Big { long long v; };
struct Flags { unsigned on : 1; };
struct Outer { typedef struct { float x, y; } Pair; };
struct Source {
  int code = 35;
  virtual Id never(int n);
  virtual Id next();
  virtual Flags flags();
};
Big never(int n);
[[noreturn]] Id fail(int n);
extern Id (*maker)(int);
extern float (*adder)(Outer::Pair);
extern "C" {
extern int (*hook)();
void through_c(void (*)());
int corners_of_c();
}

#ifdef FIRST
Big never(int n) { throw n; }
Id fail(int n) { throw n; }
Id Source::never(int n) { throw code + n; }
Id Source::next() { return {code + 7}; }
Flags Source::flags() { return {code == 35}; }
Id (*maker)(int) = [](int n) { return Id{n}; };
float (*adder)(Outer::Pair) = [](auto pair) { return pair.x + pair.y; };
int (*hook)() = [] { return 42; };
#else
void *operator new(size_t, void *place) { return place; }

template <typename Body> static int thrown(Body body) {
  try {
    body();
  } catch (int n) {
    return n;
  } catch (int *const &pointer) {
    return *pointer;
  }
  return 0;
}

extern "C" int run() {
  static Source own;
  static Source *volatile source = &own;
  static Id made = maker(42), next = source->next();
  static int last, answer = 42, list[2];
  last = hook();
  int results[] = {
      thrown([] { never(42); }),
      thrown([] { fail(42); }),
      thrown([] { source->never(7); }),
      thrown([] { throw &answer; }),
      thrown([] { through_c([] { throw 42; }); }),
      thrown([] { qsort_r(list, 2, sizeof(int), [](const void *, const void *, void *) -> int { throw 42; }, nullptr); }),
      made.v,
      next.v,
      last,
      41 + source->flags().on,
      41 + (new (malloc(4)) Flags(source->flags()))->on,
      (int)adder({40, 2}),
      corners_of_c(),
  };
  int wrong = 0, bit = 1;
  for (int result : results)
    wrong |= result == 42 ? 0 : bit, bit <<= 1;
  return wrong;
}
#endif
