/* Has what a loader must get right: relocations of each kind, constructors, imports and jump tables. */
int snprintf(char *, __SIZE_TYPE__, const char *, ...), atoi(const char *);
double cbrt(double);
void qsort(void *, __SIZE_TYPE__, __SIZE_TYPE__, int (*)(const void *, const void *));

static volatile int started;
__attribute__((constructor)) static void start(void) { started = 1; }

const char *words[] = {"3", "1", "2", "9", "4", "7", "5", "8", "6"};
int (*parse)(const char *) = atoi;

static int compare(const void *one, const void *other) { return parse(*(char **)one) - parse(*(char **)other); }

__attribute__((noinline)) static int step(int kind, int sum) {
  char text[16];
  switch (kind) {
  case 1: return sum + started;
  case 2: return sum * 27;
  case 3: return cbrt(sum) + 0.5;
  case 4: return snprintf(text, sizeof text, "%d1", sum), parse(text);
  case 5: return sum ^ 6;
  case 6: return sum << 1;
  default: return sum - kind / 3;
  }
}

int run(void) {
  int sum = 0;
  qsort(words, 9, sizeof *words, compare);
  for (int i = 0; i < 9; i++)
    sum = step(parse(words[i]), sum);
  return sum - 1;
}
