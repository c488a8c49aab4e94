// 32-bit ARM. An odd address is of Thumb code.

enum { REGISTERS = 15, SP = 13, LINK = 14, USER_MODE = 0x10, THUMB_STATE = 0x20 };
#define CALLER_SAVED 0x100ful
#define CODE_ADDRESS_MASK (~1ul)
// Undefined as an ARM instruction, and so is its first half in Thumb state.
#define BREAKPOINT "\xfe\xde\xff\xe7"

static int breakpoint_size(word address) { return address & 1 ? 2 : 4; }

static word *general(ucontext_t *context, int index) { return &context->uc_mcontext.arm_r0 + index; }

static word *pc(ucontext_t *context) { return &context->uc_mcontext.arm_pc; }

// Clears the flags.
static void jump(ucontext_t *context, word address) {
  *pc(context) = address & CODE_ADDRESS_MASK;
  context->uc_mcontext.arm_cpsr = USER_MODE | (address & 1 ? THUMB_STATE : 0);
}

static void pass_return_address(ucontext_t *context, word address) { *general(context, LINK) = address; }

static word take_return_address(ucontext_t *context) { return *general(context, LINK); }

static void step_over_trap(ucontext_t *context, int signal) {
  *pc(context) += context->uc_mcontext.arm_cpsr & THUMB_STATE ? 2 : 4;
}
