#pragma once
#include <sotrim/types.h>
#include <stdarg.h>

#define EOF (-1)
#define _IOFBF 0
#define _IOLBF 1
#define _IONBF 2
#define SEEK_SET 0
#define SEEK_CUR 1
#define SEEK_END 2
/* The larger of glibc's and bionic's. */
#define BUFSIZ 8192
#define FILENAME_MAX 4096
#define L_tmpnam 4096
#define L_ctermid 1024
#define FOPEN_MAX 16
#define TMP_MAX 238328
#define P_tmpdir "/tmp"

typedef struct { long long __words[2]; } fpos_t;
__OWN(fpos_t);

extern FILE *stdin, *stdout, *stderr;
__attribute__((__nothrow__)) FILE *__sotrim_stream(int);
#define stdin __sotrim_stream(0)
#define stdout __sotrim_stream(1)
#define stderr __sotrim_stream(2)

FILE *fopen(const char *, const char *), *freopen(const char *, const char *, FILE *), *fdopen(int, const char *);
FILE *fmemopen(void *, size_t, const char *), *open_memstream(char **, size_t *), *popen(const char *, const char *);
FILE *tmpfile(void);
int fclose(FILE *), pclose(FILE *), fflush(FILE *), fileno(FILE *), feof(FILE *), ferror(FILE *), ftrylockfile(FILE *);
void clearerr(FILE *), rewind(FILE *), flockfile(FILE *), funlockfile(FILE *), setbuf(FILE *, char *),
    setlinebuf(FILE *);
int setvbuf(FILE *, char *, int, size_t);
int fseek(FILE *, long, int), fseeko(FILE *, off_t, int), fgetpos(FILE *, fpos_t *), fsetpos(FILE *, const fpos_t *);
long ftell(FILE *);
off_t ftello(FILE *);
size_t fread(void *, size_t, size_t, FILE *), fwrite(const void *, size_t, size_t, FILE *);
int fgetc(FILE *), getc(FILE *), getchar(void), getc_unlocked(FILE *), getchar_unlocked(void), ungetc(int, FILE *);
int fputc(int, FILE *), putc(int, FILE *), putchar(int), putc_unlocked(int, FILE *), putchar_unlocked(int);
int fputs(const char *, FILE *), puts(const char *);
char *fgets(char *, int, FILE *), *tmpnam(char *), *tempnam(const char *, const char *), *ctermid(char *);
int remove(const char *), rename(const char *, const char *), renameat(int, const char *, int, const char *);
void perror(const char *);
#if !defined __STRICT_ANSI__ || defined _POSIX_C_SOURCE || defined _XOPEN_SOURCE || defined _GNU_SOURCE || defined _DEFAULT_SOURCE
ssize_t getdelim(char **, size_t *, int, FILE *), getline(char **, size_t *, FILE *);
__PRINTF(2, 3) int dprintf(int, const char *, ...);
#endif

__PRINTF(1, 2) int printf(const char *, ...);
__PRINTF(2, 3) int fprintf(FILE *, const char *, ...), sprintf(char *, const char *, ...);
__PRINTF(3, 4) int snprintf(char *, size_t, const char *, ...);
__PRINTF(1, 0) int vprintf(const char *, va_list);
__PRINTF(2, 0) int vfprintf(FILE *, const char *, va_list), vsprintf(char *, const char *, va_list);
__PRINTF(2, 0) int vdprintf(int, const char *, va_list);
__PRINTF(3, 0) int vsnprintf(char *, size_t, const char *, va_list);
__PRINTF(2, 3) int asprintf(char **, const char *, ...);
__PRINTF(2, 0) int vasprintf(char **, const char *, va_list);
__SCANF(1, 2) int scanf(const char *, ...);
__SCANF(2, 3) int fscanf(FILE *, const char *, ...), sscanf(const char *, const char *, ...);
int vscanf(const char *, va_list), vfscanf(FILE *, const char *, va_list), vsscanf(const char *, const char *, va_list);
