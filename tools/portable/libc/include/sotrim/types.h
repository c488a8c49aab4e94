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
typedef unsigned mode_t __OWN __AS_ARGUMENT;
typedef long blksize_t __OWN;
typedef unsigned long nlink_t __OWN;
typedef int64_t blkcnt_t __OWN;
typedef uint64_t dev_t __OWN, ino_t __OWN, fsblkcnt_t __OWN, fsfilcnt_t __OWN;

/* Native 32-bit code has this width only with _FILE_OFFSET_BITS=64. */
#if defined __LP64__ || _FILE_OFFSET_BITS == 64
#define __LARGE
#else
#define __LARGE __OWN
#endif
typedef int64_t off_t __LARGE;

typedef struct _IO_FILE FILE;
typedef struct __locale *locale_t;
typedef void *timer_t;
typedef struct __ROOMY { unsigned __words[2]; } mbstate_t;
typedef struct __ROOMY { unsigned long __words[128 / sizeof(long)]; } sigset_t;

/* Room for the larger of glibc's and bionic's, in bytes for 32 and for 64 bits. Both start out as zeros. */
#define __STORAGE(narrow, wide) struct __ROOMY { long __words[sizeof(long) == 4 ? narrow / 4 : wide / 8]; }
typedef __STORAGE(36, 64) pthread_attr_t;
typedef __STORAGE(24, 48) pthread_mutex_t;
typedef __STORAGE(40, 56) pthread_rwlock_t;
typedef __STORAGE(32, 32) pthread_barrier_t;
typedef __STORAGE(8, 8) pthread_spinlock_t;
typedef __STORAGE(8, 8) pthread_mutexattr_t;
typedef __STORAGE(8, 8) pthread_condattr_t;
typedef __STORAGE(8, 8) pthread_rwlockattr_t;
typedef __STORAGE(8, 8) pthread_barrierattr_t;
typedef struct __ROOMY { long long __words[6]; } pthread_cond_t;
typedef unsigned pthread_key_t;
typedef int pthread_once_t;

struct timespec { time_t tv_sec; long tv_nsec; };
