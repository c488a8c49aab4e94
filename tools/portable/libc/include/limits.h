#pragma once

#define MB_LEN_MAX 16
#include_next <limits.h>

#ifndef LLONG_MAX
#define LLONG_MAX __LONG_LONG_MAX__
#define LLONG_MIN (-LLONG_MAX - 1)
#define ULLONG_MAX (LLONG_MAX * 2ULL + 1)
#endif
#define SSIZE_MAX __PTRDIFF_MAX__
#define LONG_BIT (__SIZEOF_LONG__ * 8)
#define WORD_BIT 32
/* The largest of any target, which is enough on all. */
#define PTHREAD_STACK_MIN 131072
#define PATH_MAX 0x1000
#define NAME_MAX 255
#define PIPE_BUF 0x1000
#define IOV_MAX 0x400
#define LINE_MAX 0x800
#define NGROUPS_MAX 0x10000
#define MAX_CANON 255
#define MAX_INPUT 255
#define HOST_NAME_MAX 64
#define LOGIN_NAME_MAX 0x100
#define TTY_NAME_MAX 32
#define PTHREAD_DESTRUCTOR_ITERATIONS 4
#define NZERO 20
#define _POSIX_TZNAME_MAX 6
#define _POSIX_LINK_MAX 8
#define _POSIX_NGROUPS_MAX 8
#define _POSIX_STREAM_MAX 8
#define _POSIX_SYMLOOP_MAX 8
#define _POSIX_LOGIN_NAME_MAX 9
#define _POSIX_TTY_NAME_MAX 9
#define _POSIX_NAME_MAX 14
#define _POSIX_OPEN_MAX 20
#define _POSIX_CHILD_MAX 25
#define _POSIX_THREAD_KEYS_MAX 128
#define _POSIX_HOST_NAME_MAX 255
#define _POSIX_SYMLINK_MAX 255
#define _POSIX_PATH_MAX 0x100
#define _POSIX_ARG_MAX 0x1000
#define _POSIX_SSIZE_MAX 0x7fff
#define _POSIX_PIPE_BUF 0x200
#define _POSIX2_LINE_MAX 0x800
