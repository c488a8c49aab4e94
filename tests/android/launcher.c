/* Opens the library that its argument names, and prints what its `run` returns. An Android root has no start files. */
void *dlopen(const char *, int), *dlsym(void *, const char *), __libc_init(void *, void *, int (*)(int, char **), void *);
char *dlerror(void);
int printf(const char *, ...);

void through_native(void (*back)(int), int kind) {
  back(kind);
  __asm__ volatile("");
}

static int launch(int count, char **words) {
  void *library = dlopen(words[1], 0);
  int (*run)(void) = library ? dlsym(library, "run") : 0;
  run ? printf("%d", run()) : printf("%s", dlerror());
  return !run;
}

__attribute__((used)) static void start(void *arguments) {
  /* The lists of constructors and destructors, all empty. */
  static long nothing[] = {-1, 0};
  void *lists[6] = {nothing, nothing, nothing};
  __libc_init(arguments, 0, launch, lists);
}

__asm__(".globl _start; .type _start, %function; _start:\n"
#if defined __aarch64__
        "mov x0, sp; bl start"
#elif defined __arm__
        "mov r0, sp; bl start"
#elif defined __x86_64__
        "mov %rsp, %rdi; and $-16, %rsp; call start"
#else
        "mov %esp, %eax; and $-16, %esp; sub $12, %esp; push %eax; call start"
#endif
);
