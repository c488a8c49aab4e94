#pragma once
#include <sotrim/types.h>

#define FD_SETSIZE 1024
#define __FD_WORD(fd, set) (set)->fds_bits[(unsigned)(fd) / (8 * sizeof(long))]
#define __FD_BIT(fd) (1UL << (unsigned)(fd) % (8 * sizeof(long)))
#define FD_SET(fd, set) ((void)(__FD_WORD(fd, set) |= __FD_BIT(fd)))
#define FD_CLR(fd, set) ((void)(__FD_WORD(fd, set) &= ~__FD_BIT(fd)))
#define FD_ISSET(fd, set) ((__FD_WORD(fd, set) & __FD_BIT(fd)) != 0)
#define FD_ZERO(set) ((void)__builtin_memset(set, 0, sizeof(fd_set)))

typedef struct { unsigned long fds_bits[FD_SETSIZE / (8 * sizeof(long))]; } fd_set;
struct timeval { time_t tv_sec; suseconds_t tv_usec; };

int select(int, fd_set *, fd_set *, fd_set *, struct timeval *);
int pselect(int, fd_set *, fd_set *, fd_set *, const struct timespec *, const sigset_t *);
