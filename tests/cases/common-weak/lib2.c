#include <string.h>

char buffer[1000];
int initialised_elsewhere = 7;
int weak_then_common;
int narrowed = 3;
int overridden(void) { return 2; }
__attribute__((weak)) int first_wins(void) { return 2; }

void fill(void) { memset(buffer, 5, sizeof buffer); }
