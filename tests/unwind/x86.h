// Steps with the trap flag. Outside the library the flag is off and the library's pages cannot run, so that the way
// back in faults.

#define TRAP_FLAG 0x100
#define WORD sizeof(uintptr_t)

static State state_of(const greg_t *regs) {
#ifdef __i386__
#define PC REG_EIP
  return (State){regs[REG_EIP], regs[REG_ESP], {regs[REG_EBX], regs[REG_EBP], regs[REG_ESI], regs[REG_EDI]}};
#else
#define PC REG_RIP
  return (State){regs[REG_RIP], regs[REG_RSP],
                 {regs[REG_RBX], regs[REG_RBP], regs[REG_R12], regs[REG_R13], regs[REG_R14], regs[REG_R15]}};
#endif
}

static const uint8_t *opcode_at(uintptr_t pc) {
  const uint8_t *code = (const uint8_t *)pc;
  while (*code == 0x66 || *code == 0x3e || *code == 0xf3 || (WORD == 8 && *code >> 4 == 4)) code++;
  return code;
}

// A call of the next instruction only reads the PC.
static bool is_call(uintptr_t pc) {
  const uint8_t *code = opcode_at(pc);
  return (code[0] == 0xe8 && memcmp(code + 1, "\0\0\0", 4)) || (code[0] == 0xff && (code[1] >> 3 & 7) == 2);
}

static bool is_on_code_pages(uintptr_t pc) { return pc >= (first & -4096) && pc < ((end + 4095) & -4096); }

// The instruction that ran last, or zero if it was outside the library.
static State before;

// The last return from outside the library to a place, where a long jump may come again.
typedef struct {
  uintptr_t pc, sp;
  int depth;
} Return;

static Return *return_to(uintptr_t pc) {
  static Return returns[1 << 16];
  return &returns[pc % (1 << 16)];
}

// `call 1f; 1: pop reg` starts the routine that loads the GOT's address, which the register may hold already. That is
// also the result of an outlined caller, which has pushed nothing and so cannot have saved the register.
static void note_result(const State *now) {
  const uint8_t *callee = (const uint8_t *)now->pc;
  if (memcmp(callee, "\xe8\0\0\0", 5) || callee[5] >> 3 != 0x58 >> 3) return;
  uintptr_t frameless = now->sp + WORD;
  for (int index = depth - 1; index >= 0 && frames[index].caller.sp == frameless; index--, frameless += WORD) {
    frames[index].result = callee[5] & 7;
  }
}

static void step(greg_t *regs) {
  State now = state_of(regs);
  uintptr_t top = *(uintptr_t *)now.sp;
  if (before.pc && is_call(before.pc)) {
    enter(&before, top, before.sp, false);
    if (is_inside(now.pc)) note_result(&now);
  } else if (!before.pc && is_entry(now.pc)) {
    enter(&now, top, now.sp + WORD, true);
  } else if (leave(&now, before.pc && *opcode_at(before.pc) == 0xc3)) {
    if (!before.pc && is_inside(now.pc)) *return_to(now.pc) = (Return){now.pc, now.sp, depth};
  } else if (!before.pc && is_inside(now.pc)) {
    // A long jump comes back with the argument of `setjmp` still pushed, so perhaps below the frames that it ends.
    const Return *first_time = return_to(now.pc);
    if (first_time->pc == now.pc && first_time->sp == now.sp && first_time->depth < depth) depth = first_time->depth;
    drop_frames_up_to(now.sp);
  }
  before = is_inside(now.pc) ? now : (State){0};
  regs[PC] += interrupt_bias;
  if (is_inside(now.pc)) visit(&now, is_call(now.pc));
  regs[PC] -= interrupt_bias;
  if (is_on_code_pages(now.pc)) {
    regs[REG_EFL] |= TRAP_FLAG;
  } else {
    regs[REG_EFL] &= ~TRAP_FLAG;
    protect_code(PROT_READ);
  }
}

static void on_trap(int number, siginfo_t *info, void *context) { step(((ucontext_t *)context)->uc_mcontext.gregs); }

static void on_arrival(int number, siginfo_t *info, void *context) {
  greg_t *regs = ((ucontext_t *)context)->uc_mcontext.gregs;
  survive_unwinder();
  if (before.pc || !is_on_code_pages(state_of(regs).pc)) abort();
  protect_code(PROT_READ | PROT_EXEC);
  step(regs);
}

static void start_stepping(void) {
  handle(SIGTRAP, on_trap);
  handle(SIGSEGV, on_arrival);
  protect_code(PROT_READ);
}

static void stop_stepping(void) { protect_code(PROT_READ | PROT_EXEC); }
