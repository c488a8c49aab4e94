#pragma once
#include <sotrim/tags.h>

#define __NORETURN __attribute__((__noreturn__))
#define __PRINTF(format, first) __attribute__((__format__(__printf__, format, first)))
#define __SCANF(format, first) __attribute__((__format__(__scanf__, format, first)))
#define __UNPORTABLE __attribute__((__unavailable__("it has no portable translation")))

/* The installer sets it to the API level, or to 0 for glibc. */
extern const int __sotrim_android;
/* A number that is known only at install time, and so is no constant expression. */
#define __BY_LIBC(glibc, bionic) (__sotrim_android ? (bionic) : (glibc))
