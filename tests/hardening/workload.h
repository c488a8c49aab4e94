// The part of every library that gives the passes work: frames, branches and calls of each kind, in families that are
// alike enough to share their code. It calls no helper of the compiler's, since those are built without the options.

#define APART __attribute__((noinline))
#ifndef EXPORT
#define EXPORT __attribute__((visibility("default")))
#endif

// Applies a macro to the number of each member of a family.
#define EACH(macro) macro(1) macro(2) macro(3) macro(4)

typedef unsigned long word;

// Without an import, `shrink` has to add a version table for packed relocations, and finds no room for it.
extern char **environ;
EXPORT char ***imported = &environ;

static volatile word noise = 3;
static struct record { word key, sum, count; } records[8];

APART static word mix(word a, word b) { return a * 31 ^ (b + noise); }
APART static word twice(word x) { return 2 * x + noise; }
APART static word six(word a, word b, word c, word d, word e, word f, ...) { return a + b * c + (d ^ e) - f; }

static word (*volatile step)(word) = twice;
// So many arguments leave only x86-64's upper registers for the pointer.
static word (*volatile wide_step)(word, word, word, word, word, word, ...) = six;

#define WORKLOAD(n)                                                    \
  APART static word frameless##n(word x, word y) {                     \
    struct record *record = &records[(x + n) & 7];                     \
    record->sum += record->key * x + y;                                \
    record->count ^= record->sum >> 2;                                 \
    record->key = (record->count & 0xff) * 9 + (record->sum & 0xf0);   \
    return record->key - n * y;                                        \
  }                                                                    \
  APART static word saving##n(word a, word b) {                        \
    word c = mix(a, b), d = mix(c, n), e = step(d);                    \
    return frameless##n(c, e) + a * b + (n & 1 ? c * d : mix(e, a));   \
  }                                                                    \
  APART static word sum##n(const volatile word *words, word x) {       \
    word sum = n;                                                      \
    for (word count = noise; count; count--) sum = sum * x + *words;   \
    return sum;                                                        \
  }                                                                    \
  APART EXPORT word choose##n(word x) {                                \
    switch (x) {                                                       \
      case 0: return frameless##n(x, 1);                               \
      case 1: return saving##n(x, 2) + 1;                              \
      case 2: return sum##n(&noise, x) * 3;                            \
      case 3: return step(x + n);                                      \
      case 4: return wide_step(x, n, 3, x, 5, 6);                      \
      case 5: return mix(x, n) ^ 77;                                   \
      case 6: return x * x;                                            \
      case 7: return noise;                                            \
      case 8: return noise + n;                                        \
      case 9: return noise << 2;                                       \
      case 10: return noise >> 1;                                      \
      case 11: return ~noise;                                          \
      case 12: return -noise;                                          \
      case 13: return records[n].key;                                  \
      default: return n;                                               \
    }                                                                  \
  }
EACH(WORKLOAD)

#define ADD_CHOICE(n) sum = mix(sum, choose##n(x));

#ifdef __cplusplus
extern "C"
#endif
EXPORT word workload(void) {
  word sum = 0;
  for (word x = 0; x < 12 + noise; x++) { EACH(ADD_CHOICE) }
  return sum & 0xffffff;
}
