#include <stdint.h>
#include <stdio.h>

char buffer[4] __attribute__((aligned(256)));
int initialised_elsewhere;
__attribute__((weak)) int weak_then_common = 9;
__attribute__((weak, visibility("hidden"))) int overridden(void) { return 1; }
__attribute__((weak, visibility("hidden"))) int first_wins(void) { return 1; }
__attribute__((weak, visibility("hidden"))) int missing(void);
extern int missing_data __attribute__((weak, visibility("hidden")));
extern int narrowed __attribute__((visibility("hidden")));
void fill(void);

void run(void) {
    fill();
    char *volatile address = buffer;
    printf("common: %d %d\n", address[999], (int)((uintptr_t)address % 256));
    printf("data: %d %d %d\n", initialised_elsewhere, weak_then_common, narrowed);
    printf("weak: %d %d %d %d\n", overridden(), first_wins(), missing ? missing() : -1, &missing_data == 0);
}
