#pragma once
#include <sotrim/types.h>

#define EFD_SEMAPHORE 1
#define EFD_NONBLOCK 0x800
#define EFD_CLOEXEC 0x80000

typedef uint64_t eventfd_t;

int eventfd(unsigned, int), eventfd_read(int, eventfd_t *), eventfd_write(int, eventfd_t);
