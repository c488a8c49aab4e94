#pragma once
#include <sotrim/types.h>

int strcasecmp(const char *, const char *), strncasecmp(const char *, const char *, size_t), ffs(int);
int strcasecmp_l(const char *, const char *, locale_t), strncasecmp_l(const char *, const char *, size_t, locale_t);
int bcmp(const void *, const void *, size_t);
void bcopy(const void *, void *, size_t), bzero(void *, size_t);
char *index(const char *, int), *rindex(const char *, int);
