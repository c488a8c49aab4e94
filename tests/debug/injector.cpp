// Makes the library fault as if through a wild pointer: each allocation turns the page of an earlier
// block unreadable. At a fault it prints the allocation's number and the library's part of the
// stack, and lets the program go on.
#include <dlfcn.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unwind.h>

#include <new>

extern "C" int run(int round);

enum { PAGE = 4096, PAGES = 40000, RECENT = 24 };
static char *arena, *poisoned, *recent[RECENT];
static unsigned used, allocations;
static uintptr_t base, fault;

static void heal() {
  if (poisoned)
    mprotect(poisoned, PAGE, PROT_READ | PROT_WRITE);
  poisoned = nullptr;
}

void *operator new(size_t size) {
  heal();
  char *block = arena + (size_t)used * PAGE;
  used += size / PAGE + 1;
  if (used > PAGES)
    abort();
  allocations++;
  recent[allocations % RECENT] = block;
  poisoned = recent[allocations * 2654435761u >> 16 & 1 ? allocations % RECENT : allocations * 7 % RECENT];
  if (poisoned)
    mprotect(poisoned, PAGE, PROT_NONE);
  return block;
}

void operator delete(void *) noexcept {}
void operator delete(void *, size_t) noexcept {}

static _Unwind_Reason_Code print_frame(_Unwind_Context *context, void *) {
  uintptr_t address = _Unwind_GetIP(context);
  Dl_info module;
  if (address != fault && dladdr((void *)address, &module) && (uintptr_t)module.dli_fbase == base)
    printf(" %#lx", (unsigned long)(address - 1 - base));
  return _URC_NO_REASON;
}

static void report(int, siginfo_t *, void *context) {
  if (!poisoned)
    abort();
  heal();
  mcontext_t &machine = ((ucontext_t *)context)->uc_mcontext;
#if defined __x86_64__
  fault = machine.gregs[REG_RIP];
#elif defined __i386__
  fault = machine.gregs[REG_EIP];
#elif defined __aarch64__
  fault = machine.pc;
#else
  fault = machine.arm_pc;
#endif
  Dl_info module;
  if (dladdr((void *)fault, &module) && (uintptr_t)module.dli_fbase == base) {
    printf("%u %#lx", allocations, (unsigned long)(fault - base));
    _Unwind_Backtrace(print_frame, nullptr);
    puts("");
  }
}

__attribute__((constructor(101))) static void start() {
  arena = (char *)mmap(nullptr, (size_t)PAGES * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  struct sigaction action = {};
  action.sa_sigaction = report;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGSEGV, &action, nullptr);
}

int main() {
  Dl_info module;
  dladdr(dlsym(RTLD_DEFAULT, "run"), &module);
  base = (uintptr_t)module.dli_fbase;
  for (int round = 0; allocations < 4000; round++)
    run(round);
  heal();
}
