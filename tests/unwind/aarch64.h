// Steps by making every instruction of the library undefined, apart from the one that runs next.

static uint32_t *original;
// The instruction that ran last.
static State before;

static uint32_t original_at(uintptr_t pc) { return original[(pc - first) / 4]; }

static void put(uintptr_t pc, uint32_t word) {
  *(volatile uint32_t *)pc = word;
  __builtin___clear_cache((char *)pc, (char *)pc + 4);
}

static bool is_call(uint32_t word) { return word >> 26 == 0x25 || (word & 0xfffffc1f) == 0xd63f0000; }

static void on_undefined(int number, siginfo_t *info, void *context) {
  mcontext_t *regs = &((ucontext_t *)context)->uc_mcontext;
  State now = {regs->pc, regs->sp};
  uintptr_t link = regs->regs[30];
  survive_unwinder();
  if (!is_inside(now.pc) || now.pc == before.pc) abort();
  for (int index = 0; index < SAVED_COUNT; index++) now.saved[index] = regs->regs[SAVED[index]];
  if (before.pc) {
    put(before.pc, 0);
    if (is_call(original_at(before.pc))) enter(&before, before.pc + 4, before.sp, false);
  }
  if (is_entry(now.pc) && !is_inside(link)) {
    enter(&now, link, now.sp, true);
  } else if (now.pc == link && !leave(&now, false)) {
    // Returns, long jumps and landings all go through the link register. The return from a callback is not seen.
    if (depth > 1 && frames[depth - 1].keeps_abi && frames[depth - 1].caller.sp < now.sp) depth--;
    if (!leave(&now, false)) drop_frames_up_to(now.sp);
  }
  before = now;
  put(now.pc, original_at(now.pc));
  regs->pc += interrupt_bias;
  visit(&now, is_call(original_at(now.pc)));
  regs->pc -= interrupt_bias;
}

static void start_stepping(void) {
  original = memcpy(malloc(end - first), (void *)first, end - first);
  handle(SIGILL, on_undefined);
  protect_code(PROT_READ | PROT_WRITE | PROT_EXEC);
  for (uintptr_t pc = first; pc < end; pc += 4) put(pc, 0);
}

static void stop_stepping(void) {
  for (uintptr_t pc = first; pc < end; pc += 4) put(pc, original_at(pc));
  protect_code(PROT_READ | PROT_EXEC);
}
