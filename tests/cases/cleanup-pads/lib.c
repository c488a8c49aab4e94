void done(int *), step(int), other(int, int);

#define EIGHT(each, n) each(n##0) each(n##1) each(n##2) each(n##3) each(n##4) each(n##5) each(n##6) each(n##7)
#define ALL(each) EIGHT(each, 1) EIGHT(each, 2) EIGHT(each, 3) EIGHT(each, 4) EIGHT(each, 5)

#define DEFINE(n)                                 \
  void guarded##n(int x) {                        \
    int value __attribute__((cleanup(done))) = x; \
    step(n);                                      \
    other(x, n * 7 + 3);                          \
  }
ALL(DEFINE)

#define LIST(n) guarded##n,
void (*const guarded[])(int) = {ALL(LIST) 0};

#ifdef OWN_PERSONALITY
const int has_own_personality = 1;
#else
const int has_own_personality = 0;
#endif
