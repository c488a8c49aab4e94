// Makes each load of the library fault in turn, and unwinds from the signal handler as a crash reporter does. Prints a
// line for each: the offset of the instruction, and whether the unwinder found this program's frame with its registers.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>
#include <unwind.h>

#include "registers.h"

#if defined __aarch64__
#define PC(machine) (machine).pc
#elif defined __arm__
#define PC(machine) (machine).arm_pc
#elif defined __i386__
#define PC(machine) (machine).gregs[REG_EIP]
#else
#define PC(machine) (machine).gregs[REG_RIP]
#endif

#define MOST_FRAMES 32

extern const int pointer_count;
unsigned load_all(unsigned *const *pointers);

void escape(void *bytes) { *(char *)bytes = 0; }

// The frame of `main`, as the unwinder sees it from outside the library.
static State expected;
static int frames;
static volatile bool is_right;
static volatile uintptr_t faulted_at;
static sigjmp_buf reported;

static State state_of(struct _Unwind_Context *context) {
  State state = {_Unwind_GetIP(context), stack_pointer(context)};
  for (int index = 0; index < SAVED_COUNT; index++) state.saved[index] = _Unwind_GetGR(context, SAVED[index]);
  return state;
}

static _Unwind_Reason_Code record(struct _Unwind_Context *context, void *return_address) {
  // ARM's unwinder leaves out the bit that marks Thumb code.
  if ((_Unwind_GetIP(context) | 1) != ((uintptr_t)return_address | 1)) return _URC_NO_REASON;
  expected = state_of(context);
  return _URC_END_OF_STACK;
}

static _Unwind_Reason_Code compare(struct _Unwind_Context *context, void *unused) {
  // A false row can lead in a circle.
  if (_Unwind_GetIP(context) != expected.pc) return ++frames < MOST_FRAMES ? _URC_NO_REASON : _URC_END_OF_STACK;
  State found = state_of(context);
  is_right = memcmp(&found, &expected, sizeof found) == 0;
  return _URC_END_OF_STACK;
}

// A false row can also make the unwinder fault, which comes here again.
#ifdef __i386__
// qemu does not align a handler's stack.
__attribute__((force_align_arg_pointer))
#endif
static void report(int number, siginfo_t *info, void *context) {
  if (!faulted_at) {
    faulted_at = PC(((ucontext_t *)context)->uc_mcontext);
    _Unwind_Backtrace(compare, 0);
  }
  siglongjmp(reported, 1);
}

__attribute__((noinline)) static void enter(unsigned *const *pointers) {
  _Unwind_Backtrace(record, __builtin_return_address(0));
  load_all(pointers);
  __asm__ volatile("");
}

int main(void) {
  static unsigned value = 1, *pointers[256];
  Dl_info library;
  if (!dladdr(dlsym(RTLD_DEFAULT, "load_all"), &library)) return 2;
  sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = report, .sa_flags = SA_SIGINFO | SA_NODEFER}, 0);
  for (volatile int bad = 0; bad < pointer_count; bad++) {
    for (int index = 0; index < pointer_count; index++) pointers[index] = index == bad ? 0 : &value;
    faulted_at = frames = is_right = 0;
    if (!sigsetjmp(reported, 1)) enter(pointers);
    if (!faulted_at) return 2;
    printf("%lx %s\n", (long)(faulted_at - (uintptr_t)library.dli_fbase), is_right ? "right" : "wrong");
  }
}
