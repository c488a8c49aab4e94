#pragma once
#include <sotrim/types.h>

#if !defined __STRICT_ANSI__ || defined _GNU_SOURCE || defined _DEFAULT_SOURCE
#include <strings.h>
#endif

void *memcpy(void *, const void *, size_t), *memmove(void *, const void *, size_t), *memset(void *, int, size_t);
void *memchr(const void *, int, size_t), *memrchr(const void *, int, size_t),
    *memccpy(void *, const void *, int, size_t);
void *memmem(const void *, size_t, const void *, size_t), *mempcpy(void *, const void *, size_t);
int memcmp(const void *, const void *, size_t), strcmp(const char *, const char *);
int strncmp(const char *, const char *, size_t), strcoll(const char *, const char *);
int strcoll_l(const char *, const char *, locale_t);
char *strcpy(char *, const char *), *strncpy(char *, const char *, size_t), *stpcpy(char *, const char *);
char *stpncpy(char *, const char *, size_t), *strcat(char *, const char *), *strncat(char *, const char *, size_t);
char *strchr(const char *, int), *strrchr(const char *, int), *strchrnul(const char *, int);
char *strstr(const char *, const char *), *strcasestr(const char *, const char *), *strpbrk(const char *, const char *);
char *strtok(char *, const char *), *strtok_r(char *, const char *, char **), *strsep(char **, const char *);
char *strdup(const char *), *strndup(const char *, size_t), *strerror(int), *strerror_l(int, locale_t), *strsignal(int);
size_t strlen(const char *), strnlen(const char *, size_t), strspn(const char *, const char *);
size_t strcspn(const char *, const char *), strxfrm(char *, const char *, size_t);
size_t strxfrm_l(char *, const char *, size_t, locale_t);

char *__gnu_strerror_r(int, char *, size_t);
int strerror_r(int, char *, size_t);
#ifdef _GNU_SOURCE
#define strerror_r __gnu_strerror_r
#endif
