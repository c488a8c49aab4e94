struct entry { const char *name; int (*get)(void); };

static int two(void) { return 2; }
__attribute__((used, retain, section("registry"), aligned(sizeof(void *))))
static const struct entry twins[] = {{"two", two}, {"two", two}};
