// Virtual calls, plain calls and casts on an object of the right class and of a wrong one.

#include "../workload.h"

namespace {

struct Shape {
  virtual int area() { return 1; }
  APART int sides() { return int(noise) + 4; }
};
template <int N> struct Square : Shape { int area() override { return int(noise) + 4; } };
template <int N> struct Circle : Shape { int area() override { return int(mix(noise, N)); } };
struct Stranger { virtual int age() { return int(noise); } };

Stranger stranger;

}  // namespace

#define DEFINE(n)                                                                                         \
  static Square<n> square##n;                                                                             \
  static Circle<n> circle##n;                                                                             \
  static void *volatile objects##n[] = {&square##n, &stranger};                                           \
  static Shape *volatile shapes##n[] = {&square##n, &circle##n};                                          \
  extern "C" EXPORT int vcall##n(int is_wrong) { return static_cast<Shape *>(objects##n[is_wrong])->area(); }   \
  extern "C" EXPORT int nvcall##n(int is_wrong) { return static_cast<Shape *>(objects##n[is_wrong])->sides(); } \
  extern "C" EXPORT int cast##n(int is_wrong) { return static_cast<Square<n> *>(shapes##n[is_wrong])->area(); }
EACH(DEFINE)
