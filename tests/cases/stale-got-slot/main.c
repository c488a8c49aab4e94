#include <stdio.h>

extern int (*const callers[])(int);

int same(int x) { return x; }

void fill(int *elements, int count) {
  while (count--) elements[count] = 42;
}

int main(void) {
  for (int index = 0; callers[index]; index++) {
    int result = callers[index](1);
    if (result != 42) return printf("caller %d returns %d\n", index, result);
  }
}
