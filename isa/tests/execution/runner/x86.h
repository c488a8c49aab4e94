// x86-64 and i386. `other` holds the direction flag, MXCSR, the x87 unit and the mask registers.
#include <cpuid.h>

#define TRAP 0xf4f4f4f4

#ifdef __x86_64__
#define PC REG_RIP
static const int general[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
                              REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
#define XSAVE_OFFSET 0
#else
#define PC REG_EIP
static const int general[] = {REG_EAX, REG_ECX, REG_EDX, REG_EBX, REG_ESP, REG_EBP, REG_ESI, REG_EDI};
#define XSAVE_OFFSET 112
#endif
#define COUNT (int)(sizeof general / sizeof *general)

static const int flag_bits[] = {0, 2, 4, 6, 7, 11};
enum { DIRECTION = 10, XSAVE_MAGIC = 0x46505853, YMM = 2, MASKS = 5, ZMM = 6, HIGH_ZMM = 7 };

// Copies between the two, toward the context if `loading`.
static void move(int loading, uint8_t *context, uint8_t *state, size_t size) {
    memcpy(loading ? context : state, loading ? state : context, size);
}

// Moves `count` pieces of `size` bytes of an extended component, which lie `stride` apart in the state.
static void move_component(int loading, uint8_t *area, int component, uint8_t *state, int count, int size, int stride) {
    static unsigned offsets[8];
    uint32_t *magic = (uint32_t *)(area + 464), *saved = magic + 2, *in_use = (uint32_t *)(area + 512);
    if (*magic != XSAVE_MAGIC || !(*saved >> component & 1)) return;
    unsigned unused;
    if (!offsets[component]) __cpuid_count(13, component, unused, offsets[component], unused, unused);
    uint8_t *start = area + offsets[component];
    if (!(*in_use >> component & 1)) memset(start, 0, count * size);
    *in_use |= 3 | 1 << component;
    for (int i = 0; i < count; i++) move(loading, start + i * size, state + i * stride, size);
}

static void move_units(int loading, ucontext_t *context, struct state *state) {
    uint8_t *area = (uint8_t *)context->uc_mcontext.fpregs + XSAVE_OFFSET, *other = state->other;
    move(loading, area + 24, other + 4, 4);
    move(loading, area, other + 8, 5);
    for (int i = 0; i < 8; i++) move(loading, area + 32 + 16 * i, other + 16 + 10 * i, 10);
    for (int i = 0; i < COUNT; i++) move(loading, area + 160 + 16 * i, state->vectors[i], 16);
#ifdef __i386__
    // The frame has the x87 unit a second time, with two tag bits a register. This copy is the one that counts.
    struct _libc_fpstate *x87 = context->uc_mcontext.fpregs;
    move(loading, (uint8_t *)&x87->cw, other + 8, 2);
    move(loading, (uint8_t *)&x87->sw, other + 10, 2);
    move(loading, (uint8_t *)x87->_st, other + 16, 80);
    if (loading) x87->tag = 0;
    else other[12] = 0;
    for (int i = 0; i < 8; i++) {
        if (loading && !(other[12] >> i & 1)) x87->tag |= 3 << 2 * i;
        if (!loading && (x87->tag >> 2 * i & 3) != 3) other[12] |= 1 << i;
    }
#endif
    move_component(loading, area, YMM, state->vectors[0] + 16, COUNT, 16, 64);
    move_component(loading, area, MASKS, other + 96, 8, 8, 8);
    move_component(loading, area, ZMM, state->vectors[0] + 32, COUNT, 32, 64);
    if (COUNT == 16) move_component(loading, area, HIGH_ZMM, state->vectors[16], 16, 64, 64);
}

static void load(ucontext_t *context, const struct state *state) {
    greg_t *regs = context->uc_mcontext.gregs;
    for (int i = 0; i < COUNT; i++) regs[general[i]] = state->general[i];
    regs[PC] = state->pc;
    regs[REG_EFL] = 0x202 | state->other[0] << DIRECTION;
    for (int i = 0; i < 6; i++) regs[REG_EFL] |= (state->flags >> i & 1) << flag_bits[i];
    move_units(1, context, (struct state *)state);
}

static void save(ucontext_t *context, struct state *state) {
    // Unlike the kernel, qemu enters a handler with the direction flag as it was.
    __asm__ volatile("cld" ::: "memory");
    greg_t *regs = context->uc_mcontext.gregs;
    for (int i = 0; i < COUNT; i++) state->general[i] = (uintptr_t)regs[general[i]];
    state->pc = (uintptr_t)regs[PC];
    state->other[0] = regs[REG_EFL] >> DIRECTION & 1;
    state->flags &= ~63;
    for (int i = 0; i < 6; i++) state->flags |= (regs[REG_EFL] >> flag_bits[i] & 1) << i;
    move_units(0, context, state);
}
