#include <stdio.h>

double straight(void);
unsigned vectors(unsigned), cases(const unsigned char *);
unsigned long long pair(unsigned long long);

int main(void) {
    unsigned char program[300];
    for (int at = 0; at < 299; at++) program[at] = at * 7 % 66;
    program[299] = 255;
    printf("%a %u %u\n", straight(), vectors(12345), cases(program));
    printf("%llx %llx\n", pair(5), pair(~0ull));
}
