// Steps through the workload and applies the rules of CET, which qemu and most kernels do not enforce.

#ifdef __x86_64__
#define PC REG_RIP
#define SP REG_RSP
#define SP_NAME "rsp"
#define LANDING_PAD "\xf3\x0f\x1e\xfa"
#define IS_REX(byte) ((byte) >> 4 == 4)
#else
#define PC REG_EIP
#define SP REG_ESP
#define SP_NAME "esp"
#define LANDING_PAD "\xf3\x0f\x1e\xfb"
#define IS_REX(byte) false
#endif

enum { TRAP_FLAG = 0x100, NOTRACK = 0x3e, BND = 0xf2, REP = 0xf3, CALL = 0xe8, RETURN = 0xc3, RETURN_AND_POP = 0xc2 };

static const uint8_t *previous;
static word shadow_stack[64];
static int depth, landings, missed_pads, returns, wrong_returns;
static volatile bool is_stepping;

static void on_step(int number, siginfo_t *info, void *context) {
  greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
  const uint8_t *pc = (uint8_t *)registers[PC], *ran = previous;
  previous = pc;
  if (!is_stepping) registers[REG_EFL] &= ~TRAP_FLAG;
  if (!ran) return;

  bool is_tracked = true;
  for (; *ran == NOTRACK || *ran == BND || *ran == REP || IS_REX(*ran); ran++) is_tracked &= *ran != NOTRACK;
  bool is_indirect_call = ran[0] == 0xff && (ran[1] >> 3 & 7) == 2;
  bool is_indirect_jump = ran[0] == 0xff && (ran[1] >> 3 & 7) == 4;
  if ((is_indirect_call || is_indirect_jump) && is_tracked) {
    landings++;
    missed_pads += memcmp(pc, LANDING_PAD, 4) != 0;
  }
  // A call of the next instruction only reads the PC, and leaves the shadow stack alone.
  if (is_indirect_call || (*ran == CALL && pc != ran + 5)) {
    REQUIRE(depth < 64);
    shadow_stack[depth++] = *(word *)registers[SP];
  } else if ((*ran == RETURN || *ran == RETURN_AND_POP) && depth > 0) {
    returns++;
    wrong_returns += shadow_stack[--depth] != (word)pc;
  }
}

__attribute__((noinline)) static void step_under_cet(bool checks_pads) {
  word (*volatile entry)(void) = dlsym(RTLD_DEFAULT, "workload");
  // The first call binds the imports, in code of the loader's.
  entry();
  handle(SIGTRAP, on_step);
  is_stepping = true;
  __asm__ volatile("pushf; orl %0, (%%" SP_NAME "); popf" ::"i"(TRAP_FLAG) : "memory");
  entry();
  is_stepping = false;
  REQUIRE(landings && returns && !wrong_returns && !(checks_pads && missed_pads));
}
