#include <stdio.h>
#include <wchar.h>

extern FILE *__native_stdin, *__native_stdout, *__native_stderr;
extern char __native___sF[];

__attribute__((always_inline)) FILE *__sotrim_stream(int number) {
  if (android && android < 23)
    return (FILE *)(__native___sF + number * (IS_WIDE ? 152 : 84));
  return number == 0 ? __native_stdin : number == 1 ? __native_stdout : __native_stderr;
}

/* scanf stores its own long double for %Lf, so each is converted afterwards. */
#define SCANNING(Char, w) \
  static int adopt_##w##scanned(int assigned, const Char *format, va_list first) { \
    unsigned next = 0; \
    for (int left = assigned; left > 0 && *format; format++) { \
      if (*format != '%' || *++format == '%') \
        continue; \
      unsigned number = 0, position = next; \
      bool is_skipped = false, is_long_double = false; \
      for (Char previous = 0; *format && (unsigned)*format < 128 && strchr("0123456789$*'mhljztqL", *format); previous = *format++) { \
        position = *format == '$' ? number - 1 : position; \
        number = number * 10 + *format - '0'; \
        is_skipped |= *format == '*'; \
        is_long_double |= *format == 'L' || *format == 'q' || (*format == 'l' && previous == 'l'); \
      } \
      is_long_double &= (*format | 32) == 'a' || ((*format | 32) >= 'e' && (*format | 32) <= 'g'); \
      next += !is_skipped, left -= !is_skipped && *format != 'n'; \
      if (is_long_double && !is_skipped) { \
        va_list rest; \
        va_copy(rest, first); \
        while (position--) \
          va_arg(rest, void *); \
        adopt_long_double(va_arg(rest, void *)); \
        va_end(rest); \
      } \
      if (*format == '[') \
        for (format += 2 + (format[1] == '^'); format[-1] && *format && *format != ']';) \
          format++; \
      if (!*format) \
        break; \
    } \
    return assigned; \
  } \
  SCANNER(Char, w, f, FILE *) \
  SCANNER(Char, w, s, const Char *) \
  int WRAP(v##w##scanf)(const Char *format, va_list list) { return WRAP(vf##w##scanf)(stdin, format, list); } \
  int WRAP(w##scanf)(const Char *format, ...) { FORWARD(WRAP(vf##w##scanf)(stdin, format, list)) }

#define FORWARD(call) \
  va_list list; \
  va_start(list, format); \
  int assigned = call; \
  va_end(list); \
  return assigned;

/* The link sets it. A library that never touches a long double cannot tell which format scanf stored. */
extern const int __sotrim_uses_long_double;

#define SCANNER(Char, w, kind, Source) \
  NATIVE(v##kind##w##scanf); \
  int WRAP(v##kind##w##scanf)(Source source, const Char *format, va_list list) { \
    if (!__sotrim_uses_long_double || has_quad()) \
      return __native_v##kind##w##scanf(source, format, list); \
    va_list first; \
    va_copy(first, list); \
    int assigned = adopt_##w##scanned(__native_v##kind##w##scanf(source, format, list), format, first); \
    va_end(first); \
    return assigned; \
  } \
  int WRAP(kind##w##scanf)(Source source, const Char *format, ...) { FORWARD(WRAP(v##kind##w##scanf)(source, format, list)) }

SCANNING(char, )
SCANNING(wchar_t, w)

/* bionic has some of these on no 64-bit target. */
int WRAP(bcmp)(const void *a, const void *b, size_t size) { return memcmp(a, b, size); }
void WRAP(bcopy)(const void *from, void *to, size_t size) { memmove(to, from, size); }
void WRAP(bzero)(void *to, size_t size) { memset(to, 0, size); }
char *WRAP(index)(const char *text, int c) { return strchr(text, c); }
char *WRAP(rindex)(const char *text, int c) { return strrchr(text, c); }
int WRAP(ffs)(int bits) { return __builtin_ffs(bits); }
