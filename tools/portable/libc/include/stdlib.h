#pragma once
#include <sotrim/types.h>
#include <alloca.h>
#include <sotrim/status.h>
#include <sys/types.h>

#define EXIT_SUCCESS 0
#define EXIT_FAILURE 1
#define RAND_MAX 0x7fffffff
#define MB_CUR_MAX __ctype_get_mb_cur_max()

typedef struct { int quot, rem; } div_t;
typedef struct { long quot, rem; } ldiv_t;
typedef struct { long long quot, rem; } lldiv_t;

void *malloc(size_t), *calloc(size_t, size_t), *realloc(void *, size_t), *aligned_alloc(size_t, size_t), free(void *);
void *reallocarray(void *, size_t, size_t);
int posix_memalign(void **, size_t, size_t);
__NORETURN void abort(void), exit(int), _Exit(int), quick_exit(int);
int atexit(void (*)(void)), at_quick_exit(void (*)(void)), system(const char *);
char *getenv(const char *), *realpath(const char *, char *), *mkdtemp(char *), *mktemp(char *), *ptsname(int),
    *l64a(long);
int setenv(const char *, const char *, int), unsetenv(const char *), putenv(char *), mkstemp(char *),
    mkostemp(char *, int);
int posix_openpt(int), grantpt(int), unlockpt(int), getsubopt(char **, char *const *, char **);

int abs(int), atoi(const char *);
long labs(long), atol(const char *), strtol(const char *, char **, int), a64l(const char *);
long long llabs(long long), atoll(const char *), strtoll(const char *, char **, int);
unsigned long strtoul(const char *, char **, int);
unsigned long long strtoull(const char *, char **, int);
float strtof(const char *, char **);
double atof(const char *), strtod(const char *, char **);
long double strtold(const char *, char **);
long long strtoll_l(const char *, char **, int, locale_t);
unsigned long long strtoull_l(const char *, char **, int, locale_t);
float strtof_l(const char *, char **, locale_t);
double strtod_l(const char *, char **, locale_t);
long double strtold_l(const char *, char **, locale_t);
div_t div(int, int);
ldiv_t ldiv(long, long);
lldiv_t lldiv(long long, long long);

void qsort(void *, size_t, size_t, int (*)(const void *, const void *));
void qsort_r(void *, size_t, size_t, int (*)(const void *, const void *, void *), void *);
void *bsearch(const void *, const void *, size_t, size_t, int (*)(const void *, const void *));

int rand(void), rand_r(unsigned *);
long random(void), lrand48(void), mrand48(void), nrand48(unsigned short[3]), jrand48(unsigned short[3]);
double drand48(void), erand48(unsigned short[3]);
void srand(unsigned), srandom(unsigned), srand48(long), lcong48(unsigned short[7]);
unsigned short *seed48(unsigned short[3]);
char *initstate(unsigned, char *, size_t), *setstate(char *);

int mblen(const char *, size_t), mbtowc(wchar_t *, const char *, size_t), wctomb(char *, wchar_t);
size_t mbstowcs(wchar_t *, const char *, size_t), wcstombs(char *, const wchar_t *, size_t),
    __ctype_get_mb_cur_max(void);
