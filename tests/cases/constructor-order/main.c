#include <stdio.h>

void run(void);

int main(void) {
    puts("main");
    run();
}
