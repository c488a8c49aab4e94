#pragma once
#include <features.h>
#define __need_NULL
#define __need_size_t
#define __need_wchar_t
#include <stddef.h>
#include <stdint.h>

typedef __PTRDIFF_TYPE__ ssize_t;
typedef int pid_t, key_t, clockid_t;
typedef unsigned uid_t, gid_t, id_t, useconds_t, socklen_t, wint_t;
typedef long time_t, clock_t, suseconds_t;
typedef unsigned long pthread_t;
typedef int64_t off64_t;

/* These are narrower on some target: most on 32-bit Android, whatever _FILE_OFFSET_BITS is. */
typedef unsigned mode_t;
typedef long blksize_t;
typedef unsigned long nlink_t;
typedef int64_t blkcnt_t;
typedef uint64_t dev_t, ino_t, fsblkcnt_t, fsfilcnt_t;
__OWN(mode_t); __AS_ARGUMENT(mode_t); __OWN(blksize_t); __OWN(nlink_t); __OWN(blkcnt_t);
__OWN(dev_t); __OWN(ino_t); __OWN(fsblkcnt_t); __OWN(fsfilcnt_t);

typedef int64_t off_t;
/* Native 32-bit code has this width only with _FILE_OFFSET_BITS=64. */
#if !defined __LP64__ && _FILE_OFFSET_BITS != 64
#define __NATIVE_OFFSETS_ARE_NARROW
__OWN(off_t);
#endif

typedef struct _IO_FILE FILE;
typedef struct __locale *locale_t;
typedef void *timer_t;
typedef struct { unsigned __words[2]; } mbstate_t;
__ROOMY(mbstate_t);
typedef struct { unsigned long __words[128 / sizeof(long)]; } sigset_t;
__ROOMY(sigset_t);

/* Room for the larger of glibc's and bionic's, in bytes for 32 and for 64 bits. Both start out as zeros. */
#define __STORAGE(name, narrow, wide) \
  typedef struct { long __words[sizeof(long) == 4 ? narrow / 4 : wide / 8]; } name; \
  __ROOMY(name)
__STORAGE(pthread_attr_t, 36, 64);
__STORAGE(pthread_mutex_t, 24, 48);
__STORAGE(pthread_rwlock_t, 40, 56);
__STORAGE(pthread_barrier_t, 32, 32);
__STORAGE(pthread_spinlock_t, 8, 8);
__STORAGE(pthread_mutexattr_t, 8, 8);
__STORAGE(pthread_condattr_t, 8, 8);
__STORAGE(pthread_rwlockattr_t, 8, 8);
__STORAGE(pthread_barrierattr_t, 8, 8);
typedef struct { long long __words[6]; } pthread_cond_t;
__ROOMY(pthread_cond_t);
typedef unsigned pthread_key_t;
typedef int pthread_once_t;

struct timespec { time_t tv_sec; long tv_nsec; };
