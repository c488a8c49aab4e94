#include "shared.h"

#define RELEASE(data, flag, n) data = DATA, __atomic_store_n(&flag, n, __ATOMIC_RELEASE)
#define FENCE(data, flag, n) \
  data = DATA, __atomic_thread_fence(__ATOMIC_RELEASE), __atomic_store_n(&flag, n, __ATOMIC_RELAXED)
#define VOLATILE(data, flag, n) *(volatile int *)&data = DATA, *(volatile int *)&flag = n

#define ORDERS(each, how, n) each(how, low, high, n) each(how, high, low, n)
#define WAYS(each, n) ORDERS(each, RELEASE, n) ORDERS(each, FENCE, n) ORDERS(each, VOLATILE, n)
#define ALL(each) WAYS(each, 1) WAYS(each, 2) WAYS(each, 3)

#define DEFINE(how, data, flag, n)          \
  static void send_##how##_##flag##n(void) { \
    struct box box;                         \
    share(&box, &box.flag);                 \
    how(box.data, box.flag, n);             \
    unshare();                              \
  }
ALL(DEFINE)

#define LIST(how, data, flag, n) send_##how##_##flag##n,
void (*const senders[])(void) = {ALL(LIST) 0};
