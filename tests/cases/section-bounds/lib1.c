#include <stdio.h>
#include <string.h>

struct entry { const char *name; int (*get)(void); };
extern const struct entry __start_registry[], __stop_registry[];
extern const char __start_absent[] __attribute__((weak)), __stop_absent[] __attribute__((weak));
extern const char __start_hot_code[], __stop_hot_code[], __ehdr_start[] __attribute__((visibility("hidden")));
extern void (*__init_array_start[])(void) __attribute__((visibility("hidden")));
extern void (*__init_array_end[])(void) __attribute__((visibility("hidden")));
extern char _end[] __attribute__((visibility("hidden"))), _etext[] __attribute__((visibility("hidden")));

static int one(void) { return 1; }
__attribute__((used, retain, section("registry"))) static const struct entry only = {"one", one};

__attribute__((section("hot_code"), noinline)) int hot(int x) { return x * 3; }
static char zeroed[64];

static int between(const void *volatile low, const void *volatile middle, const void *volatile high) {
    return (size_t)low <= (size_t)middle && (size_t)middle < (size_t)high;
}

static void constructor(void) __attribute__((constructor));
static void constructor(void) { puts("constructed"); }

void run(void) {
    for (const struct entry *entry = __start_registry; entry < __stop_registry; entry++)
        printf("%s %d\n", entry->name, entry->get());
    printf("absent: %d\n", !__start_absent && !__stop_absent);
    printf("hot: %d %d\n", hot(2), between(__start_hot_code, hot, __stop_hot_code));
    printf("header: %d\n", memcmp(__ehdr_start, "\177ELF", 4) == 0);
    printf("image: %d %d\n", between(__ehdr_start, zeroed + 63, _end), between(__ehdr_start, one, _etext));
    int found = 0;
    for (void (**call)(void) = __init_array_start; call < __init_array_end; call++) found += *call == constructor;
    printf("constructor listed: %d\n", found);
}
