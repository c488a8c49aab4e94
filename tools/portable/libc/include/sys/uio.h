#pragma once
#include <sotrim/types.h>

struct iovec { void *iov_base; size_t iov_len; };

ssize_t readv(int, const struct iovec *, int), writev(int, const struct iovec *, int);
