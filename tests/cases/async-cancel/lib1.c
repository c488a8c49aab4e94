// From bitcode, LLVM itself would see that `crunch` does not throw, and drop the cleanup.

#include <pthread.h>
#include <sched.h>

extern volatile long work;
__attribute__((visibility("hidden"))) void crunch(void), crunch_deeper(void);

static int cleaned;

static void clean(void *unused) { cleaned++; }

#define WORKER(name, computation)                          \
  static void *name(void *unused) {                        \
    pthread_cleanup_push(clean, 0);                        \
    pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, 0); \
    computation();                                         \
    pthread_cleanup_pop(0);                                \
    return 0;                                              \
  }
WORKER(shallow, crunch)
WORKER(deep, crunch_deeper)

static void cancel(void *(*worker)(void *)) {
  pthread_t thread;
  work = 0;
  pthread_create(&thread, 0, worker, 0);
  while (!work) sched_yield();
  pthread_cancel(thread);
  pthread_join(thread, 0);
}

int run(void) {
  cancel(shallow);
  cancel(deep);
  return cleaned != 2;
}
