#include <cstdio>
#include <cstdlib>
#include <exception>
#include <typeinfo>

namespace {

volatile int seed = 3;

struct Root {
  int root = seed;
  virtual ~Root() { std::printf("~root "); }
  virtual Root *self() { return this; }
  virtual int value(int x) { return x + root; }
};

struct Side {
  int side = seed + 1;
  virtual ~Side() { std::printf("~side "); }
  virtual int other(int x, double y) { return x + side + y; }
  int plain(int x, double y) { return x * side + y; }
  int alike(int x, double y) { return x * side - y; }
};

template <int N> struct Left : virtual Root {
  int left = value(N);
  Left *self() override { return this; }
  int value(int x) override { return x * 2 + root; }
};

template <int N> struct Both : Side, Left<N> {
  explicit Both(int fails = 0) { if (fails) throw *this; }
  Both *self() override { return this; }
  int value(int x) override { return x * N + this->left + side; }
  int other(int x, double y) override { return x * N + y + this->root; }
};

template <class T> T *hidden(T *pointer) {
  T *volatile copy = pointer;
  return copy;
}

template <int N> int once() {
  static int tries;
  static int value = ++tries < 3 ? throw tries : tries * N;
  return value;
}

template <int N> struct Picky {
  static inline int made;
  int number = ++made == N + 2 ? throw 1.5 * N : made;
  ~Picky() { std::printf("~%d ", number); }
};

template <int N> __attribute__((noinline)) void show() {
  Both<N> both;
  Root *root = hidden<Root>(&both);
  Side *side = hidden<Side>(&both);
  std::printf("%d %d %d ", root->value(seed), side->other(seed, 2.5), root->self() == root);
  std::printf("%d %d ", dynamic_cast<Side *>(root) == side, typeid(*side) == typeid(both));
  int (Side::*members[])(int, double) = {&Side::plain, &Side::other, &Side::alike};
  for (auto &member : members) std::printf("%d %d ", (side->**hidden(&member))(seed, 1.5), *hidden(&member) == &Side::plain);
  try {
    (void)dynamic_cast<Left<N + 1> &>(*root);
  } catch (const std::bad_cast &) {
    try {
      delete hidden<Root>(new Both<N>(seed));
    } catch (Root &thrown) {
      std::printf("%d ", thrown.value(1));
    }
  }
  for (int i = 0; i < 4; i++) {
    try {
      std::printf("%d ", once<N>());
    } catch (int tries) {
      std::printf("try %d ", tries);
    }
  }
  try {
    delete[] hidden(new Picky<N>[seed * 3]);
  } catch (double thrown) {
    std::printf("%.1f\n", thrown);
  }
}

__attribute__((noinline)) void throws() { if (seed) throw seed + 0; }
__attribute__((noinline)) void promises() noexcept { throws(); }

}  // namespace

void run() {
  show<1>(), show<2>(), show<3>();
  std::set_terminate([] { std::puts("terminated"), std::exit(0); });
  try {
    hidden(promises)();
  } catch (...) {
    std::puts("caught");
  }
}
