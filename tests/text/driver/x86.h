// x86-64 and i386, with the registers in the order of their encoding.

#ifdef __x86_64__
enum { REGISTERS = 16, SP = 4, REG_PC = REG_RIP };
#define CALLER_SAVED 0xfc7ul
static const int GENERAL[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
                              REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
#else
enum { REGISTERS = 8, SP = 4, REG_PC = REG_EIP };
#define CALLER_SAVED 0x7ul
static const int GENERAL[] = {REG_EAX, REG_ECX, REG_EDX, REG_EBX, REG_ESP, REG_EBP, REG_ESI, REG_EDI};
#endif

enum { STATUS_FLAGS = 0x8d5 };
#define CODE_ADDRESS_MASK (~0ul)
// `hlt`, which unlike `int3` leaves the program counter at itself.
#define BREAKPOINT "\xf4"

static int breakpoint_size(word address) { return 1; }

static word *general(ucontext_t *context, int index) { return (word *)&context->uc_mcontext.gregs[GENERAL[index]]; }

static word *pc(ucontext_t *context) { return (word *)&context->uc_mcontext.gregs[REG_PC]; }

// Clears the flags.
static void jump(ucontext_t *context, word address) {
  *pc(context) = address;
  context->uc_mcontext.gregs[REG_EFL] &= ~STATUS_FLAGS;
}

static void pass_return_address(ucontext_t *context, word address) {
  *general(context, SP) -= sizeof(word);
  *(word *)*general(context, SP) = address;
}

static word take_return_address(ucontext_t *context) {
  word address = *(word *)*general(context, SP);
  *general(context, SP) += sizeof(word);
  return address;
}

// The program counter is past `int3` already, and still at `ud2`.
static void step_over_trap(ucontext_t *context, int signal) {
  if (signal == SIGILL) *pc(context) += 2;
}
