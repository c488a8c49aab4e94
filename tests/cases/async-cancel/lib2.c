volatile long work;

__attribute__((visibility("hidden"), noinline)) void crunch(void) {
  while (work >= 0) work |= 1;
}

__attribute__((visibility("hidden"))) void crunch_deeper(void) {
  crunch();
  work = 0;
}
