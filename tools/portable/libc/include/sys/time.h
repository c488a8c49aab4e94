#pragma once
#include <sotrim/types.h>
#include <sys/select.h>

#define ITIMER_REAL 0
#define ITIMER_VIRTUAL 1
#define ITIMER_PROF 2

struct timezone { int tz_minuteswest, tz_dsttime; };
struct itimerval { struct timeval it_interval, it_value; };

int gettimeofday(struct timeval *, void *), utimes(const char *, const struct timeval[2]);
int getitimer(int, struct itimerval *), setitimer(int, const struct itimerval *, struct itimerval *);
