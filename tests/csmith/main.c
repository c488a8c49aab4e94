// Runs the library's program for each seed among the arguments. Each prints one line.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>

long fuel;
static sigjmp_buf stopped;

void run_out(void) {
  puts("out of fuel");
  siglongjmp(stopped, 1);
}

static void on_crash(int number) {
  printf("signal %d\n", number);
  siglongjmp(stopped, 1);
}

int main(int count, char **arguments) {
  static const int CRASHES[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGABRT};
  for (int index = 0; index < sizeof CRASHES / sizeof *CRASHES; index++) signal(CRASHES[index], on_crash);
  void *library = dlopen("libprograms.so", RTLD_LAZY);
  if (!library) return fprintf(stderr, "%s\n", dlerror());
  for (volatile int index = 1; index < count; index++) {
    char name[40];
    snprintf(name, sizeof name, "program_%s", arguments[index]);
    int (*program)(void) = dlsym(library, name);
    if (!program) return 1;
    printf("seed %s: ", arguments[index]);
    fuel = 200000;
    if (!sigsetjmp(stopped, 1)) program();
  }
}
