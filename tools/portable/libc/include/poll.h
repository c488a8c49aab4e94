#pragma once
#include <sotrim/types.h>

#define POLLIN 1
#define POLLPRI 2
#define POLLOUT 4
#define POLLERR 8
#define POLLHUP 16
#define POLLNVAL 32
#define POLLRDNORM 64
#define POLLRDBAND 128
#define POLLWRNORM 0x100
#define POLLWRBAND 0x200

typedef unsigned long nfds_t;
__OWN(nfds_t);
struct pollfd { int fd; short events, revents; };

int poll(struct pollfd *, nfds_t, int);
