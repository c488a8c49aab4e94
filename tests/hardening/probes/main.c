// Calls each function on a stack whose pages fault at their first use, and measures the steps between them.

#include "../program.h"

#include <sys/mman.h>

enum { PAGE = 4096, STACK = 128 * PAGE };

static char *stack;
static word (*function)(word);
static volatile long lowest_page, widest_step;

void touch(char *bytes) { *bytes = 1; }
void leave(word unused) { abort(); }

static void on_fault(int number, siginfo_t *info, void *context) {
  long page = ((char *)info->si_addr - stack) / PAGE;
  REQUIRE(page >= 0 && page < STACK / PAGE && !mprotect(stack + page * PAGE, PAGE, PROT_READ | PROT_WRITE));
  if (lowest_page - page > widest_step) widest_step = lowest_page - page;
  if (page < lowest_page) lowest_page = page;
}

static void call(void) { function(150000); }

static void run_on_new_stack(void) {
  ucontext_t here, there;
  // The first call binds the imports, which takes stack of its own.
  call();
  lowest_page = STACK / PAGE - 1;
  REQUIRE(!mprotect(stack, STACK, PROT_READ | PROT_WRITE) && !mprotect(stack, STACK - PAGE, PROT_NONE));
  getcontext(&there);
  there.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK};
  there.uc_link = &here;
  makecontext(&there, call, 0);
  swapcontext(&here, &there);
}

static void probe(const char *name, long most_pages) {
  REQUIRE(IS("pages-between-probes"));
  stack = mmap(0, STACK, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  handle(SIGSEGV, on_fault);
  const char *families[] = {"medium", "large", "sized"};
  for (int family = 0; family < 3; family++) {
    FOR_MEMBERS(n) {
      function = member(families[family], n);
      run_on_new_stack();
    }
  }
  fprintf(stderr, "the widest step is %ld pages\n", widest_step);
  REQUIRE(widest_step > 0 && widest_step <= most_pages);
}
