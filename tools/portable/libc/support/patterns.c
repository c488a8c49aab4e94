#include <fnmatch.h>
#include <glob.h>
#include <regex.h>

NATIVE(fnmatch); NATIVE(glob); NATIVE(globfree); NATIVE(regcomp); NATIVE(regexec);

int WRAP(fnmatch)(const char *pattern, const char *name, int flags) {
  return __native_fnmatch(pattern, name, android ? SWAP_FLAGS(flags, FNM_PATHNAME, FNM_NOESCAPE) : flags);
}

/* The native struct lies inside the portable one. Both start with the count, and have the offset third. */
int WRAP(glob)(const char *pattern, int flags, int (*on_error)(const char *, int), glob_t *out) {
  if (android)
    flags = MOVE_FLAG(flags, GLOB_APPEND, 1) | MOVE_FLAG(flags, GLOB_DOOFFS, 2) | MOVE_FLAG(flags, GLOB_ERR, 4) |
            MOVE_FLAG(flags, GLOB_MARK, 8) | (flags & GLOB_NOCHECK) | MOVE_FLAG(flags, GLOB_NOSORT, 0x20) |
            MOVE_FLAG(flags, GLOB_NOESCAPE, 0x2000);
  out->__native[2] = out->gl_offs;
  int error = __native_glob(pattern, flags, on_error, (glob_t *)out->__native);
  out->gl_pathc = out->__native[0], out->gl_offs = out->__native[2];
  out->gl_pathv = (char **)out->__native[android ? 4 : 1];
  return android ? -error : error;
}

void WRAP(globfree)(glob_t *found) { __native_globfree((glob_t *)found->__native); }

int WRAP(regcomp)(regex_t *out, const char *pattern, int flags) {
  int error = __native_regcomp(out, pattern, android ? SWAP_FLAGS(flags, REG_NEWLINE, REG_NOSUB) : flags);
  out->re_nsub = out->__native[android ? 1 : 6], out->__flags = flags;
  return error;
}

/* bionic's offsets are as wide as a long. */
int WRAP(regexec)(const regex_t *compiled, const char *text, size_t count, regmatch_t *matches, int flags) {
  if (!android || !IS_WIDE || !count || compiled->__flags & REG_NOSUB)
    return __native_regexec(compiled, text, count, matches, flags);
  long *native = calloc(count, 2 * sizeof(long));
  int error = native ? __native_regexec(compiled, text, count, (regmatch_t *)native, flags) : REG_ESPACE;
  for (size_t i = 0; !error && i < count; i++)
    matches[i] = (regmatch_t){native[2 * i], native[2 * i + 1]};
  free(native);
  return error;
}
