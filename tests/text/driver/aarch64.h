// AArch64. The stack pointer follows x30 in the context, so it counts as register 31.

enum { REGISTERS = 32, LINK = 30, SP = 31 };
#define CALLER_SAVED 0x3fffful
#define CODE_ADDRESS_MASK (~0ul)
#define BREAKPOINT "\0\0\0\0"

static int breakpoint_size(word address) { return 4; }

static word *general(ucontext_t *context, int index) {
  return index == SP ? (word *)&context->uc_mcontext.sp : (word *)&context->uc_mcontext.regs[index];
}

static word *pc(ucontext_t *context) { return (word *)&context->uc_mcontext.pc; }

// Clears the flags, and the kind of the last branch.
static void jump(ucontext_t *context, word address) {
  *pc(context) = address;
  context->uc_mcontext.pstate &= ~0xf0000c00ul;
}

static void pass_return_address(ucontext_t *context, word address) { *general(context, LINK) = address; }

static word take_return_address(ucontext_t *context) { return *general(context, LINK); }

static void step_over_trap(ucontext_t *context, int signal) { *pc(context) += 4; }
