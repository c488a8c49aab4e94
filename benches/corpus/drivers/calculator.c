/* Hands the calculator right and wrong sums. */
#include <stdio.h>

void calculate(const char *, char *, size_t);

int main(void) {
  const char *sums[] = {"(1+2)*dozen", "kilo/(3-3)", "2*(3+", "((4)", "mega", "99999999999999999999"};
  for (int round = 0; round < 30000; round++) {
    char answer[80];
    calculate(sums[round % 6], answer, sizeof answer);
    if (round < 6)
      printf("%s: %s\n", sums[round], answer);
  }
}
