#pragma once
#include <sotrim/types.h>
#include <sched.h>

#define PTHREAD_MUTEX_INITIALIZER {{0}}
#define PTHREAD_COND_INITIALIZER {{0}}
#define PTHREAD_RWLOCK_INITIALIZER {{0}}
#define PTHREAD_ONCE_INIT 0
#define PTHREAD_CANCELED ((void *)-1)
#define PTHREAD_CREATE_JOINABLE 0
#define PTHREAD_CREATE_DETACHED 1
#define PTHREAD_MUTEX_DEFAULT 0
#define PTHREAD_MUTEX_NORMAL 0
#define PTHREAD_MUTEX_STALLED 0
#define PTHREAD_MUTEX_RECURSIVE 1
#define PTHREAD_MUTEX_ROBUST 1
#define PTHREAD_MUTEX_ERRORCHECK 2
#define PTHREAD_PROCESS_PRIVATE 0
#define PTHREAD_PROCESS_SHARED 1
#define PTHREAD_SCOPE_SYSTEM 0
#define PTHREAD_SCOPE_PROCESS 1
#define PTHREAD_INHERIT_SCHED __BY_LIBC(0, 1)
#define PTHREAD_EXPLICIT_SCHED __BY_LIBC(1, 0)
#define PTHREAD_PRIO_NONE 0
#define PTHREAD_PRIO_INHERIT 1
#define PTHREAD_PRIO_PROTECT 2
#define PTHREAD_CANCEL_DEFERRED 0
#define PTHREAD_CANCEL_ENABLE 0
#define PTHREAD_CANCEL_ASYNCHRONOUS 1
#define PTHREAD_CANCEL_DISABLE 1
#define PTHREAD_BARRIER_SERIAL_THREAD (-1)

int pthread_create(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *), pthread_join(pthread_t, void **);
int pthread_detach(pthread_t), pthread_equal(pthread_t, pthread_t), pthread_once(pthread_once_t *, void (*)(void));
int pthread_atfork(void (*)(void), void (*)(void), void (*)(void)), pthread_getcpuclockid(pthread_t, clockid_t *);
int pthread_getschedparam(pthread_t, int *, struct sched_param *), pthread_setschedprio(pthread_t, int);
int pthread_setschedparam(pthread_t, int, const struct sched_param *), pthread_setname_np(pthread_t, const char *);
int pthread_getconcurrency(void), pthread_setconcurrency(int);
pthread_t pthread_self(void);
__NORETURN void pthread_exit(void *);
int pthread_cancel(pthread_t), pthread_setcancelstate(int, int *), pthread_setcanceltype(int, int *);
void pthread_testcancel(void);

struct __cleanup { void *__words[4]; };
void _pthread_cleanup_push(struct __cleanup *, void (*)(void *), void *), _pthread_cleanup_pop(struct __cleanup *, int);
#define pthread_cleanup_push(function, argument) \
  do { struct __cleanup __buffer; _pthread_cleanup_push(&__buffer, function, argument);
#define pthread_cleanup_pop(execute) _pthread_cleanup_pop(&__buffer, execute); } while (0)

int pthread_key_create(pthread_key_t *, void (*)(void *)), pthread_key_delete(pthread_key_t);
int pthread_setspecific(pthread_key_t, const void *);
void *pthread_getspecific(pthread_key_t);

#define __ATTRIBUTES(of) int pthread_##of##_init(pthread_##of##_t *), pthread_##of##_destroy(pthread_##of##_t *);
#define __ATTRIBUTE(of, name, type) \
  int pthread_##of##_get##name(const pthread_##of##_t *, type *), pthread_##of##_set##name(pthread_##of##_t *, type);
__ATTRIBUTES(attr) __ATTRIBUTE(attr, detachstate, int) __ATTRIBUTE(attr, guardsize, size_t)
__ATTRIBUTE(attr, inheritsched, int) __ATTRIBUTE(attr, schedpolicy, int) __ATTRIBUTE(attr, scope, int)
__ATTRIBUTE(attr, stacksize, size_t)
int pthread_attr_getschedparam(const pthread_attr_t *, struct sched_param *);
int pthread_attr_setschedparam(pthread_attr_t *, const struct sched_param *);
int pthread_attr_getstack(const pthread_attr_t *, void **, size_t *),
    pthread_attr_setstack(pthread_attr_t *, void *, size_t);
__ATTRIBUTES(mutexattr) __ATTRIBUTE(mutexattr, type, int) __ATTRIBUTE(mutexattr, pshared, int)
__ATTRIBUTE(mutexattr, protocol, int) __ATTRIBUTE(mutexattr, prioceiling, int) __ATTRIBUTE(mutexattr, robust, int)
__ATTRIBUTES(condattr) __ATTRIBUTE(condattr, clock, clockid_t) __ATTRIBUTE(condattr, pshared, int)
__ATTRIBUTES(rwlockattr) __ATTRIBUTE(rwlockattr, pshared, int)
__ATTRIBUTES(barrierattr) __ATTRIBUTE(barrierattr, pshared, int)

int pthread_mutex_init(pthread_mutex_t *, const pthread_mutexattr_t *), pthread_mutex_destroy(pthread_mutex_t *);
int pthread_mutex_lock(pthread_mutex_t *), pthread_mutex_trylock(pthread_mutex_t *),
    pthread_mutex_unlock(pthread_mutex_t *);
int pthread_mutex_timedlock(pthread_mutex_t *, const struct timespec *), pthread_mutex_consistent(pthread_mutex_t *);
int pthread_mutex_getprioceiling(const pthread_mutex_t *, int *),
    pthread_mutex_setprioceiling(pthread_mutex_t *, int, int *);
int pthread_cond_init(pthread_cond_t *, const pthread_condattr_t *), pthread_cond_destroy(pthread_cond_t *);
int pthread_cond_signal(pthread_cond_t *), pthread_cond_broadcast(pthread_cond_t *);
int pthread_cond_wait(pthread_cond_t *, pthread_mutex_t *);
int pthread_cond_timedwait(pthread_cond_t *, pthread_mutex_t *, const struct timespec *);
int pthread_rwlock_init(pthread_rwlock_t *, const pthread_rwlockattr_t *), pthread_rwlock_destroy(pthread_rwlock_t *);
int pthread_rwlock_rdlock(pthread_rwlock_t *), pthread_rwlock_tryrdlock(pthread_rwlock_t *);
int pthread_rwlock_wrlock(pthread_rwlock_t *), pthread_rwlock_trywrlock(pthread_rwlock_t *);
int pthread_rwlock_timedrdlock(pthread_rwlock_t *, const struct timespec *), pthread_rwlock_unlock(pthread_rwlock_t *);
int pthread_rwlock_timedwrlock(pthread_rwlock_t *, const struct timespec *);
int pthread_barrier_init(pthread_barrier_t *, const pthread_barrierattr_t *, unsigned);
int pthread_barrier_destroy(pthread_barrier_t *), pthread_barrier_wait(pthread_barrier_t *);
int pthread_spin_init(pthread_spinlock_t *, int), pthread_spin_destroy(pthread_spinlock_t *);
int pthread_spin_lock(pthread_spinlock_t *), pthread_spin_trylock(pthread_spinlock_t *);
int pthread_spin_unlock(pthread_spinlock_t *);
