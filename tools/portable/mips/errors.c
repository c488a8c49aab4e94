/* Error numbers. shim/mips_errors.h adds the calls to the first three functions. */
#include <glob.h>

TRANSLATION(rare_error, renumber, ERRORS)

/* Every Linux agrees on the first errors. */
static int error_number(Side to, int error) { return error <= ERANGE ? error : rare_error(to, error); }

int __sotrim_error_returned(int error) { return error_number(PORTABLE, error); }
int __sotrim_error_loaded(const int *place, int value) { return place == &errno ? error_number(PORTABLE, value) : value; }
int __sotrim_error_stored(const int *place, int value) { return place == &errno ? error_number(MIPS, value) : value; }

int __xpg_strerror_r(int, char *, size_t);
char *gnu_strerror_r(int, char *, size_t) __asm__("strerror_r");

char *ADAPT(strerror)(int error) { return strerror(error_number(MIPS, error)); }
char *ADAPT(strerror_l)(int error, locale_t locale) { return strerror_l(error_number(MIPS, error), locale); }
char *ADAPT(strerror_r)(int error, char *room, size_t size) { return gnu_strerror_r(error_number(MIPS, error), room, size); }
int ADAPT(__xpg_strerror_r)(int error, char *room, size_t size) { return __xpg_strerror_r(error_number(MIPS, error), room, size); }

/* glob gives its callback no context, and a callback may call glob again. */
typedef int (*GlobCallback)(const char *, int);
static _Thread_local GlobCallback glob_callback;
int glob64(const char *, int, GlobCallback, glob_t *);

static int on_glob_error(const char *path, int error) { return glob_callback(path, error_number(PORTABLE, error)); }

int ADAPT(glob64)(const char *pattern, int flags, GlobCallback callback, glob_t *out) {
  GlobCallback outer = glob_callback;
  glob_callback = callback;
  int outcome = glob64(pattern, flags, callback ? on_glob_error : NULL, out);
  glob_callback = outer;
  return outcome;
}
