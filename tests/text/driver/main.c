// Calls the functions of libraries that know no calling convention, and writes what they do to the file `trace`.
//
// All control passes through a signal handler, which can read and set every register. The return address and the
// imports lie in memory that is not executable, so a return or a call out of the library raises a signal too.
//
// The arguments are commands, obeyed in order. Numbers are hexadecimal.
//
//   numbers=N   From now on, every input is a number below N. Otherwise inputs are pointers and small numbers.
//   resume=1    Steps over each trap. Otherwise a trap ends the call.
//   final=N     Import N does not return.
//   throws=N    Import N throws an exception if its first register is odd.
//   rounds=N    How often each function is called. A round has the same inputs for every library.
//   fill=N      The byte that unused stack holds.
//   isolate=N   From now on, each call starts with the library's data as it was loaded, and ends by reporting what has
//               changed there. One that takes more than N milliseconds is given up, and skipped in later libraries.
//   load=PATH   Loads a library.
//   watch=N     Reports at the end if control never came to this address in that library.
//   call=NAME   Calls its function.
//   calls=FILE  Calls each that the file names.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <ucontext.h>
#include <unwind.h>

typedef unsigned long word;

// Each of these defines:
//   REGISTERS, SP     how many general registers there are, and which is the stack pointer
//   CALLER_SAVED      a mask of those that a callee may change
//   BREAKPOINT        bytes that raise a signal, and breakpoint_size(address)
//   general(), pc()   where a signal's context keeps those registers
//   jump(), pass_return_address(), take_return_address(), step_over_trap()
#if defined __aarch64__
#include "aarch64.h"
#elif defined __arm__
#include "arm.h"
#else
#include "x86.h"
#endif

// One mapping at a fixed address holds the stack, the memory that inputs point to, and the page of imports.
// Arguments on the stack are the first words of that shared memory.
#define STACK 0x0a000000
#define SHARED 0x0a040000
#define IMPORTS 0x0a041000
#define RETURN_ADDRESS (IMPORTS + 0x800)
#define END (IMPORTS + 0x1000)
#define IMPORT_SPACING 4

#define QUOTE(text) #text
#define STRING(macro) QUOTE(macro)
#define DIGITS "0, 1, 2, 3, 4, 5, 6, 7, 8, 9, a, b, c, d, e, f\n"
__asm__(".irp high, 0, 1\n.irp middle, " DIGITS ".irp low, " DIGITS
        ".globl import_\\high\\middle\\low\n"
        ".set import_\\high\\middle\\low, " STRING(IMPORTS + IMPORT_SPACING) " * 0x\\high\\middle\\low\n"
        ".endr\n.endr\n.endr");

enum { SHARED_WORDS = 1536 / sizeof(word), MOST_CALLS = 12, MOST_WATCHES = 256, MOST_IMPORTS = 512 };
enum { MOST_FUNCTIONS = 1 << 16, MOST_ROUNDS = 64, MOST_CHANGES = 64, PAGE = 4096 };

enum event {       // The detail is:
  LOAD,            //   the library's address
  ENTER,           //   how many functions of the library were called before this one. `stack` has its address.
  STORE,           //   the address of a word that has changed since the last event
  CALL_IMPORT,     //   the import's number
  CALL_POINTER,    //   the pointer, which was an input
  RETURN,
  TRAP,
  EXIT,            // The last call was of an import that does not return.
  FAULT,
  GIVE_UP,         // It has made MOST_CALLS calls, and may never stop.
  MISSED,          //   a watched address
  THROWN,          // An exception has left the library.
  TIME_OUT,
  CHANGED,         //   the address of a word of the library's data that the call has changed
};

struct record {
  uint64_t event, detail, registers[32], stack[4];
};

// A breakpoint that removes itself.
struct watch {
  word offset;
  unsigned char *place, original[4];
  int is_armed;
};

enum import_kind { RETURNS, FINAL, THROWS };

static word numbers_below, resumes_traps, rounds = 48, fill = 0xa5, patience;
static enum import_kind import_kinds[MOST_IMPORTS];
static unsigned char has_timed_out[MOST_FUNCTIONS][MOST_ROUNDS];
// The library's writable data, and a copy from before the first call.
static word *data, *loaded_data, data_words;
static FILE *trace;
static struct watch watches[MOST_WATCHES];
static int watch_count;

// Of the call that is under way.
static word function, function_number, round_number, calls, has_thrown;
static volatile sig_atomic_t is_running;
static uint32_t random_state;
static word *const shared = (word *)SHARED;
static word last_seen[SHARED_WORDS];
static sigjmp_buf finished;

static _Noreturn void fail(const char *what) {
  fprintf(stderr, "%s\n", what);
  _Exit(1);
}

static uint32_t random_bits(void) {
  random_state ^= random_state << 13;
  random_state ^= random_state >> 17;
  random_state ^= random_state << 5;
  return random_state >> 8;
}

// No number is a valid address, so code that takes one for a pointer faults in the same way every time.
static word input(void) {
  uint32_t bits = random_bits();
  if (numbers_below) return bits % numbers_below;
  // Some rounds have only pointers, and others ever more numbers.
  if (bits % 4 >= round_number % 4) return SHARED + 64 + 16 * (bits / 4 % 16);
  word wide = (word)0xdead000000000000 | bits >> 8;
  const word numbers[] = {0, 0, 1, 1, 2, 3, -1, wide};
  return numbers[bits / 4 % 8];
}

static void write_record(struct record record) {
  if (fwrite(&record, sizeof record, 1, trace) != 1) fail("cannot write the trace");
}

// Writes the stores since the last event, and then this event. `stack` is where a callee's arguments start.
static void report(enum event event, word detail, ucontext_t *context, const word *stack) {
  for (int index = 0; index < SHARED_WORDS; index++) {
    if (shared[index] != last_seen[index]) write_record((struct record){STORE, (word)&shared[index], {shared[index]}});
    last_seen[index] = shared[index];
  }
  struct record record = {event, detail};
  for (int index = 0; context && index < REGISTERS; index++) {
    // The unwinder leaves anything in these.
    if (!(has_thrown && CALLER_SAVED >> index & 1)) record.registers[index] = *general(context, index);
  }
  for (int index = 0; stack && index < 4; index++) record.stack[index] = stack[index];
  write_record(record);
}

static void restore_data(void) {
  for (word start = 0, changes = 0; start < data_words; start += PAGE / sizeof(word)) {
    if (!memcmp(data + start, loaded_data + start, PAGE)) continue;
    for (word index = start; index < start + PAGE / sizeof(word); index++) {
      if (data[index] != loaded_data[index] && changes++ < MOST_CHANGES) {
        write_record((struct record){CHANGED, (word)&data[index], {data[index]}});
      }
      data[index] = loaded_data[index];
    }
  }
}

static _Noreturn void finish(enum event event, ucontext_t *context) {
  is_running = 0;
  if (patience) restore_data();
  report(event, 0, context, NULL);
  siglongjmp(finished, 1);
}

static _Unwind_Reason_Code stop_at_driver(int version, _Unwind_Action actions, _Unwind_Exception_Class class,
                                          struct _Unwind_Exception *exception, struct _Unwind_Context *frame, void *own) {
  if (actions & _UA_END_OF_STACK) finish(THROWN, NULL);
  return _URC_NO_REASON;
}

// Runs as the callee, on the library's stack.
static void throw(void) {
  static struct _Unwind_Exception exception;
  exception = (struct _Unwind_Exception){0};
  _Unwind_ForcedUnwind(&exception, stop_at_driver, NULL);
  fail("the unwinder gave up");
}

static void set_timer(word milliseconds) {
  struct timeval time = {milliseconds / 1000, milliseconds % 1000 * 1000};
  setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value = time}, NULL);
}

static void enter(ucontext_t *context) {
  random_state = 0x9e3779b9u * (round_number + 1);
  calls = has_thrown = 0;
  for (int index = 0; index < REGISTERS; index++) *general(context, index) = input();
  for (int index = 0; index < SHARED_WORDS; index++) last_seen[index] = shared[index] = input();
  memset((char *)SHARED - (patience ? 4 * PAGE : 512), fill, patience ? 4 * PAGE : 512);
  memset(shared + SHARED_WORDS, 0, END - (word)(shared + SHARED_WORDS));
  *general(context, SP) = SHARED;
  report(ENTER, function_number, context, (word[4]){function});
  if (has_timed_out[function_number][round_number]) finish(TIME_OUT, context);
  // Without `isolate`, it is only there so that an endless loop fails the test.
  set_timer(patience ? patience : 10000);
  is_running = 1;
  pass_return_address(context, RETURN_ADDRESS);
  jump(context, function);
}

// Acts as a callee outside the library, which changes all that it may.
static void act_as_callee(ucontext_t *context, word callee) {
  word stack_pointer = *general(context, SP);
  if (stack_pointer < STACK + 512 || stack_pointer > SHARED) finish(FAULT, context);
  word return_address = take_return_address(context), *stack = (word *)*general(context, SP);
  enum import_kind kind = RETURNS;
  if (callee < IMPORTS) {
    report(CALL_POINTER, callee, context, stack);
  } else {
    word number = (callee - IMPORTS) / IMPORT_SPACING;
    report(CALL_IMPORT, number, context, stack);
    kind = import_kinds[number];
  }
  if (kind == FINAL) finish(EXIT, context);
  if (++calls == MOST_CALLS) finish(GIVE_UP, context);
  has_thrown = kind == THROWS && *general(context, 0) & 1;
  if (has_thrown) {
    pass_return_address(context, return_address);
    return jump(context, (word)throw);
  }
  for (int index = 0; index < REGISTERS; index++) {
    if (CALLER_SAVED >> index & 1) *general(context, index) = input();
  }
  memset((char *)stack - 256, ~fill, 256);
  jump(context, return_address);
}

static void write_code(struct watch *watch, const void *bytes) {
  int size = breakpoint_size(watch->offset);
  memcpy(watch->place, bytes, size);
  __builtin___clear_cache((char *)watch->place, (char *)watch->place + size);
}

static int disarm_watch_at(word address) {
  for (struct watch *watch = watches; watch < watches + watch_count; watch++) {
    if (watch->is_armed && (word)watch->place == address) {
      write_code(watch, watch->original);
      watch->is_armed = 0;
      return 1;
    }
  }
  return 0;
}

static void on_signal(int number, siginfo_t *info, void *context) {
  word address = *pc(context);
  if (number == SIGVTALRM) {
    if (!is_running) return;
    if (!patience) fail("a function never ends");
    has_timed_out[function_number][round_number] = 1;
    finish(TIME_OUT, context);
  }
  if (number == SIGUSR1) return enter(context);
  if (number != SIGTRAP && disarm_watch_at(address)) return;
  if (address == RETURN_ADDRESS) finish(RETURN, context);
  if (address >= SHARED && address < RETURN_ADDRESS) return act_as_callee(context, address);
  if (number != SIGILL && number != SIGTRAP) finish(FAULT, context);
  if (!resumes_traps) finish(TRAP, context);
  report(TRAP, 0, context, NULL);
  *general(context, 0) = input();
  step_over_trap(context, number);
}

static void add_watch(word base, word offset) {
  if (watch_count == MOST_WATCHES) fail("too many blocks");
  struct watch *watch = &watches[watch_count++];
  *watch = (struct watch){offset, (unsigned char *)((base + offset) & CODE_ADDRESS_MASK), .is_armed = 1};
  word page = (word)watch->place & -4096;
  if (mprotect((void *)page, 4096, PROT_READ | PROT_WRITE | PROT_EXEC)) fail("cannot write to the code");
  memcpy(watch->original, watch->place, breakpoint_size(offset));
  write_code(watch, BREAKPOINT);
}

static void call(void *library, const char *name) {
  function = (word)dlsym(library, name);
  if (!function) fail(dlerror());
  if (function_number == MOST_FUNCTIONS || rounds > MOST_ROUNDS) fail("too many calls");
  for (round_number = 0; round_number < rounds; round_number++) {
    if (!sigsetjmp(finished, 1)) raise(SIGUSR1);
  }
  function_number++;
}

// Finds the writable pages of the library at `base`, less those that the loader has made read-only.
static void copy_data(word base) {
  const ElfW(Ehdr) *header = (void *)base;
  const ElfW(Phdr) *segments = (void *)(base + header->e_phoff);
  word start = -1, end = 0, read_only_end = 0;
  for (const ElfW(Phdr) *segment = segments; segment < segments + header->e_phnum; segment++) {
    if (segment->p_type == PT_GNU_RELRO) read_only_end = segment->p_vaddr + segment->p_memsz;
    if (segment->p_type == PT_LOAD && segment->p_flags & PF_W) start = segment->p_vaddr, end = start + segment->p_memsz;
  }
  start = (start > read_only_end ? start : read_only_end) & -PAGE, end = (end + PAGE - 1) & -PAGE;
  data = (word *)(base + start);
  data_words = start < end ? (end - start) / sizeof(word) : 0;
  loaded_data = memcpy(malloc(data_words * sizeof(word)), data, data_words * sizeof(word));
}

static void set_up(void) {
  static char handler_stack[1 << 18];
  int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE;
  if (mmap((void *)STACK, END - STACK, PROT_READ | PROT_WRITE, flags, -1, 0) != (void *)STACK) fail("cannot map memory");
  if (!(trace = fopen("trace", "wb"))) fail("cannot create the trace");
  sigaltstack(&(stack_t){.ss_sp = handler_stack, .ss_size = sizeof handler_stack}, NULL);
  struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_ONSTACK};
  sigaddset(&action.sa_mask, SIGVTALRM);
  const int signals[] = {SIGUSR1, SIGSEGV, SIGBUS, SIGILL, SIGTRAP, SIGFPE, SIGVTALRM};
  for (int index = 0; index < sizeof signals / sizeof *signals; index++) sigaction(signals[index], &action, NULL);
}

int main(int count, char **arguments) {
  set_up();
  void *library = NULL;
  struct link_map *map = NULL;
  for (int index = 1; index < count; index++) {
    char *operand = arguments[index], *command = strsep(&operand, "=");
    word number = strtoul(operand, NULL, 16);
    if (!strcmp(command, "numbers")) {
      numbers_below = number;
    } else if (!strcmp(command, "resume")) {
      resumes_traps = number;
    } else if (!strcmp(command, "final")) {
      import_kinds[number] = FINAL;
    } else if (!strcmp(command, "throws")) {
      import_kinds[number] = THROWS;
    } else if (!strcmp(command, "rounds")) {
      rounds = number;
    } else if (!strcmp(command, "fill")) {
      fill = number;
    } else if (!strcmp(command, "isolate")) {
      patience = number;
    } else if (!strcmp(command, "load")) {
      library = dlopen(operand, RTLD_NOW);
      if (!library || dlinfo(library, RTLD_DI_LINKMAP, &map)) fail(dlerror());
      write_record((struct record){LOAD, map->l_addr});
      function_number = 0;
      if (patience) copy_data(map->l_addr);
    } else if (!strcmp(command, "watch")) {
      add_watch(map->l_addr, number);
    } else if (!strcmp(command, "call")) {
      call(library, operand);
    } else if (!strcmp(command, "calls")) {
      char name[256];
      FILE *names = fopen(operand, "r");
      while (fscanf(names, "%255s", name) == 1) call(library, name);
    } else {
      fail("unknown command");
    }
  }
  for (struct watch *watch = watches; watch < watches + watch_count; watch++) {
    if (watch->is_armed) write_record((struct record){MISSED, watch->offset});
  }
  return fclose(trace) != 0;
}
