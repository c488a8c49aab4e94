/* Functions that C++'s library calls, and that bionic has only from a later level. */
#include <malloc.h>
#include <nl_types.h>

FOLDED bool is_before(int level) { return android && android < level; }

NATIVE(aligned_alloc); NATIVE(strtof_l); NATIVE(strtod_l); NATIVE(catopen); NATIVE(catgets); NATIVE(catclose);

void *WRAP(aligned_alloc)(size_t alignment, size_t size) {
  return is_before(28) ? memalign(alignment, size) : __native_aligned_alloc(alignment, size);
}

/* Every locale of bionic writes numbers as C's does. */
float WRAP(strtof_l)(const char *text, char **end, locale_t locale) {
  return is_before(26) ? strtof(text, end) : __native_strtof_l(text, end, locale);
}

double WRAP(strtod_l)(const char *text, char **end, locale_t locale) {
  return is_before(26) ? strtod(text, end) : __native_strtod_l(text, end, locale);
}

/* No level has a catalogue of messages to open. */
nl_catd WRAP(catopen)(const char *name, int flags) { return is_before(26) ? (nl_catd)-1 : __native_catopen(name, flags); }
int WRAP(catclose)(nl_catd catalogue) { return is_before(26) ? -1 : __native_catclose(catalogue); }

char *WRAP(catgets)(nl_catd catalogue, int set, int number, const char *fallback) {
  return is_before(26) ? (char *)fallback : __native_catgets(catalogue, set, number, fallback);
}
