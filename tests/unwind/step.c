// Runs a library's `workload` one instruction at a time, keeps a shadow call stack, and at each instruction compares
// what the real unwinder finds with it.
//
//   step FIRST END    the bounds of the library's code, apart from its PLT, as offsets from its load address

#define _GNU_SOURCE
#include <dlfcn.h>
#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>
#include <unwind.h>

#include "registers.h"

#define MOST_FRAMES 256
#define MOST_LISTED 8

// A call in progress: where it returns to, and the registers that it began with.
typedef struct {
  State caller;
  // It came from outside the library, so the ABI says which registers it gives back.
  bool keeps_abi;
  // For each register, the first instruction at which the unwinder gave it another value.
  uintptr_t lost_at[MOST_SAVED];
  // The DWARF number of the register that the callee exists to set, if that is not zero.
  int result;
} Frame;

static uintptr_t base, first, end;
static Frame frames[MOST_FRAMES];
static int depth;

// LLVM's unwinder takes the address of an interrupted instruction for a return address, and looks at the byte
// before it. So it is shown the next byte.
static int interrupt_bias;

static bool is_inside(uintptr_t pc) { return pc >= first && pc < end; }

// The library's two entries, which it does not call itself.
long workload(long (*)(long));
long workload_callback(long);

static bool is_entry(uintptr_t pc) { return pc == (uintptr_t)workload || pc == (uintptr_t)workload_callback; }

static void protect_code(int protection) {
  if (mprotect((void *)(first & -4096), end - (first & -4096), protection)) abort();
}

static long steps, wrong_steps, wrong_runs, wrong_calls, lost_registers;
static int deepest;

static void note(const char *what, uintptr_t pc) {
  static int listed;
  if (listed++ < MOST_LISTED) fprintf(stderr, "%s at %#lx\n", what, (long)(pc - base));
}

typedef struct {
  uintptr_t pc;
  bool found, right;
  int next;
} Trace;

static _Unwind_Reason_Code compare_frame(struct _Unwind_Context *context, void *argument) {
  Trace *trace = argument;
  if (!trace->found) {
    trace->found = _Unwind_GetIP(context) == trace->pc + interrupt_bias;
    return _URC_NO_REASON;
  }
  Frame *frame = &frames[trace->next];
  if (_Unwind_GetIP(context) != frame->caller.pc) return _URC_END_OF_STACK;
  if (stack_pointer(context) != frame->caller.sp) return _URC_END_OF_STACK;
  for (int index = 0; index < SAVED_COUNT; index++) {
    if (_Unwind_GetGR(context, SAVED[index]) == frame->caller.saved[index]) continue;
    if (SAVED[index] == frame->result) continue;
    if (frame->keeps_abi) return _URC_END_OF_STACK;
    if (!frame->lost_at[index]) frame->lost_at[index] = trace->pc;
  }
  trace->right = --trace->next < 0;
  return trace->right ? _URC_END_OF_STACK : _URC_NO_REASON;
}

static sigjmp_buf unwinder_crashed;
static volatile bool unwinding;

// A false row can send the unwinder anywhere.
static void survive_unwinder(void) {
  if (unwinding) siglongjmp(unwinder_crashed, 1);
}

static void visit(const State *now, bool is_call) {
  static Trace trace;
  static bool was_right = true;
#ifndef __arm__
  // LLVM's unwinder does look for the frame description at the address that it is shown, which may then be the next one.
  char *pc = (char *)now->pc;
  if (interrupt_bias && _Unwind_FindEnclosingFunction(pc) != _Unwind_FindEnclosingFunction(pc + 1)) return;
#endif
  trace = (Trace){.pc = now->pc, .next = depth - 1};
  unwinding = true;
  if (!sigsetjmp(unwinder_crashed, 0)) _Unwind_Backtrace(compare_frame, &trace);
  unwinding = false;
  steps++;
  if (depth > deepest) deepest = depth;
  wrong_steps += !trace.right;
  wrong_calls += !trace.right && is_call;
  if (!trace.right && was_right) {
    wrong_runs++;
    note("wrong backtrace", now->pc);
  }
  was_right = trace.right;
}

static void enter(const State *caller, uintptr_t return_address, uintptr_t sp, bool from_outside) {
  if (depth == MOST_FRAMES) abort();
  frames[depth] = (Frame){.caller = *caller, .keeps_abi = from_outside};
  frames[depth].caller.pc = return_address;
  frames[depth++].caller.sp = sp;
}

// After an exception or a long jump.
static void drop_frames_up_to(uintptr_t sp) {
  while (depth > 0 && frames[depth - 1].caller.sp <= sp) depth--;
}

// Calls inside the library keep no convention, so a register counts only if the callee turns out to give it back.
// A callee that builds its caller's frame returns with a lower stack pointer, which `by_return` tells from recursion.
static bool leave(const State *now, bool by_return) {
  if (depth == 0) return false;
  Frame *frame = &frames[depth - 1];
  if (now->pc != frame->caller.pc || !(by_return || now->sp >= frame->caller.sp)) return false;
  for (int index = 0; index < SAVED_COUNT; index++) {
    if (frame->lost_at[index] && now->saved[index] == frame->caller.saved[index] && now->sp == frame->caller.sp) {
      lost_registers++;
      note("lost register", frame->lost_at[index]);
    }
  }
  depth--;
  drop_frames_up_to(now->sp - 1);
  return true;
}

#ifdef __i386__
// qemu has no vDSO, and the C library's own way back from a handler has no unwind rules. libgcc guesses them, but
// LLVM's unwinder needs them. The saved registers start 160 bytes up, with edi at 176 and eip at 216.
#define AT_SP(offset) "0x74, (" #offset " & 127) | 128, " #offset " >> 7"
#define SAVED_AT(number, offset) ".cfi_escape 0x10, " #number ", 3, " AT_SP(offset) "\n"
void return_from_handler(void);
__asm__(".pushsection .text\n.cfi_startproc simple\n.cfi_signal_frame\n"
        ".cfi_escape 0x0f, 4, " AT_SP(188) ", 0x06\n"
        SAVED_AT(7, 176) SAVED_AT(6, 180) SAVED_AT(5, 184) SAVED_AT(3, 192) SAVED_AT(2, 196) SAVED_AT(1, 200)
        SAVED_AT(0, 204) SAVED_AT(8, 216)
        "nop\nreturn_from_handler: mov $173, %eax\nint $0x80\n.cfi_endproc\n.popsection");

static int install(int number, const struct sigaction *action) {
  const unsigned long has_restorer = 0x04000000;
  unsigned long raw[5] = {(uintptr_t)action->sa_sigaction, action->sa_flags | has_restorer, (uintptr_t)return_from_handler};
  return syscall(SYS_rt_sigaction, number, raw, 0, 8);
}
#else
static int install(int number, const struct sigaction *action) { return sigaction(number, action, 0); }
#endif

static void handle(int number, void (*handler)(int, siginfo_t *, void *)) {
  // Code may keep values below its stack pointer, and the unwinder needs room.
  static char stack[1 << 20];
  struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER};
  if (sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, 0) || install(number, &action)) abort();
}

static void on_crash(int number, siginfo_t *info, void *context) {
  survive_unwinder();
  abort();
}

// Each defines start_stepping and stop_stepping, and between them calls visit, enter and leave.
#if defined __aarch64__
#include "aarch64.h"
#elif defined __arm__
#include "arm.h"
#else
#include "x86.h"
#endif

static long call_back(long value) { return workload_callback(value) + 1; }

int main(int count, char **arguments) {
  Dl_info library, unwinder;
  if (count != 3 || !dladdr(dlsym(RTLD_DEFAULT, "workload"), &library)) return 2;
  if (!dladdr(dlsym(RTLD_DEFAULT, "_Unwind_Backtrace"), &unwinder)) return 2;
  base = (uintptr_t)library.dli_fbase;
  first = base + strtoul(arguments[1], 0, 0);
  end = base + strtoul(arguments[2], 0, 0);
#ifndef __arm__
  interrupt_bias = strstr(unwinder.dli_fname, "libunwind") != 0;
#endif
  long plain = workload(call_back);
  handle(SIGSEGV, on_crash);
  handle(SIGBUS, on_crash);
  start_stepping();
  long stepped = workload(call_back);
  stop_stepping();
  printf("unwinder %s\nresult %ld\n", strrchr(unwinder.dli_fname, '/') + 1, plain);
  printf("steps %ld\ndeepest %d\n", steps, deepest);
  printf("wrong-steps %ld\nwrong-runs %ld\nwrong-calls %ld\nlost-registers %ld\n", wrong_steps, wrong_runs, wrong_calls,
         lost_registers);
  return plain != stepped;
}
