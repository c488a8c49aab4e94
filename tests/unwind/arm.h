// ARM's tables hold only at calls, so this stops only at calls, at the instructions after them and at the entries.
// The file `stops` has their offsets, each with whether to unwind there. All are Thumb code.

#define UNDEFINED 0xde00
#define THUMB_STATE 0x20
#define IF_THEN_STATE 0x0600fc00

static uint16_t *original;
static int *unwinds;
// The stop that is lifted, so that its instruction can run.
static uintptr_t lifted;

static uint16_t original_at(uintptr_t pc) { return original[(pc - first) / 2]; }

static void put(uintptr_t pc, uint16_t half) {
  *(volatile uint16_t *)pc = half;
  __builtin___clear_cache((char *)pc, (char *)pc + 2);
}

// The size of the call at `pc`, or zero.
static int call_size(uintptr_t pc) {
  if ((original_at(pc) & 0xff87) == 0x4780) return 2;
  return original_at(pc) >> 11 == 0x1e && original_at(pc + 2) >> 14 == 3 ? 4 : 0;
}

static uintptr_t callee(uintptr_t pc, const unsigned long *regs) {
  uint32_t high = original_at(pc), low = original_at(pc + 2);
  if (call_size(pc) == 2) return regs[high >> 3 & 15];
  uint32_t sign = high >> 10 & 1, first_bit = (low >> 13 & 1) == sign, second_bit = (low >> 11 & 1) == sign;
  uint32_t distance = -sign << 24 | first_bit << 23 | second_bit << 22 | (high & 0x3ff) << 12 | (low & 0x7ff) << 1;
  return low & 0x1000 ? (pc + 4 + distance) | 1 : ((pc + 4) & -4) + distance;
}

static void on_undefined(int number, siginfo_t *info, void *context) {
  mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;
  unsigned long *regs = &machine->arm_r0;
  State now = {machine->arm_pc, machine->arm_sp};
  survive_unwinder();
  if (!is_inside(now.pc) || now.pc == lifted) abort();
  for (int index = 0; index < SAVED_COUNT; index++) now.saved[index] = regs[SAVED[index]];
  if (lifted) put(lifted, UNDEFINED);
  lifted = 0;
  drop_frames_up_to(now.sp - 1);
  if (is_entry(now.pc | 1) && !is_inside(machine->arm_lr)) {
    enter(&now, machine->arm_lr & -2, now.sp, true);
  } else {
    leave(&now, false);
  }
  int size = call_size(now.pc);
  if (!size) return put(lifted = now.pc, original_at(now.pc));

  // The unwinder is shown the call as it is while the callee runs. Then the call is made for it.
  uintptr_t target = callee(now.pc, regs);
  machine->arm_pc = now.pc += size;
  machine->arm_lr = now.pc | 1;
  if (unwinds[(now.pc - size - first) / 2]) {
    drop_frames_up_to(now.sp);
    visit(&now, true);
    enter(&now, now.pc, now.sp, false);
  }
  machine->arm_pc = target & -2;
  machine->arm_cpsr = (machine->arm_cpsr & ~(IF_THEN_STATE | THUMB_STATE)) | (target & 1 ? THUMB_STATE : 0);
}

static void start_stepping(void) {
  original = memcpy(calloc(1, end - first + 2), (void *)first, end - first);
  unwinds = calloc(end - first, sizeof *unwinds);
  handle(SIGILL, on_undefined);
  protect_code(PROT_READ | PROT_WRITE | PROT_EXEC);
  FILE *stops = fopen("stops", "r");
  for (unsigned long offset; fscanf(stops, "%lx", &offset) == 1;) {
    if (fscanf(stops, "%d", &unwinds[(base + offset - first) / 2]) != 1) abort();
    put(base + offset, UNDEFINED);
    // A conditional call that is skipped must keep its size.
    if (call_size(base + offset) == 4) put(base + offset + 2, 0xbf00);
  }
  put((uintptr_t)workload & -2, UNDEFINED);
  put((uintptr_t)workload_callback & -2, UNDEFINED);
}

static void stop_stepping(void) {
  for (uintptr_t pc = first; pc < end; pc += 2) put(pc, original_at(pc));
  protect_code(PROT_READ | PROT_EXEC);
}
