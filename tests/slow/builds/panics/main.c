#include <stdio.h>

int look_up(size_t), look_up_in_thread(size_t), drops(void);

int main(void) {
  int found = look_up(2);
  printf("%d with %d drops, ", found, drops());
  found = look_up(3);
  printf("%d with %d, ", found, drops());
  found = look_up_in_thread(4);
  printf("%d with %d\n", found, drops());
}
