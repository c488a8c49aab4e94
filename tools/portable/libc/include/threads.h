#pragma once
#include <sotrim/types.h>
#include <time.h>

#if __STDC_VERSION__ < 202311L && !defined __cplusplus
#define thread_local _Thread_local
#endif
#define ONCE_FLAG_INIT 0
#define TSS_DTOR_ITERATIONS 4

enum { thrd_success, thrd_busy, thrd_error, thrd_nomem, thrd_timedout };
enum { mtx_plain, mtx_recursive, mtx_timed };

typedef pthread_t thrd_t;
typedef pthread_mutex_t mtx_t;
typedef pthread_cond_t cnd_t;
typedef pthread_key_t tss_t;
typedef pthread_once_t once_flag;
typedef int (*thrd_start_t)(void *);
typedef void (*tss_dtor_t)(void *);

int thrd_create(thrd_t *, thrd_start_t, void *), thrd_detach(thrd_t), thrd_equal(thrd_t, thrd_t),
    thrd_join(thrd_t, int *);
int thrd_sleep(const struct timespec *, struct timespec *);
thrd_t thrd_current(void);
__NORETURN void thrd_exit(int);
int mtx_init(mtx_t *, int), mtx_lock(mtx_t *), mtx_trylock(mtx_t *), mtx_unlock(mtx_t *);
int mtx_timedlock(mtx_t *, const struct timespec *), cnd_timedwait(cnd_t *, mtx_t *, const struct timespec *);
int cnd_init(cnd_t *), cnd_signal(cnd_t *), cnd_broadcast(cnd_t *), cnd_wait(cnd_t *, mtx_t *);
int tss_create(tss_t *, tss_dtor_t), tss_set(tss_t, void *);
void thrd_yield(void), mtx_destroy(mtx_t *), cnd_destroy(cnd_t *), tss_delete(tss_t), *tss_get(tss_t);
void call_once(once_flag *, void (*)(void));
