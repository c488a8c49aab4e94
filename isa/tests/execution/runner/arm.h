// 32-bit ARM, in Thumb state if THUMB is 1. `other` holds FPSCR, then the Q and GE bits.

#define TRAP 0xffffffff

enum { VFP_RECORD = 0x56465001, STICKY = 0x080f0000, USER_MODE = 0x10 };

// Copies between the two, toward the context if `loading`.
static void move(int loading, void *context, void *state, size_t size) {
    memcpy(loading ? context : state, loading ? state : context, size);
}

static void move_all(int loading, ucontext_t *context, struct state *state) {
    unsigned long *general = &context->uc_mcontext.arm_r0;
    for (int i = 0; i < 15; i++) move(loading, general + i, &state->general[i], 4);
    move(loading, general + 15, &state->pc, 4);
    uint8_t *record = (uint8_t *)context->uc_regspace;
    while (((uint32_t *)record)[0] != VFP_RECORD) record += ((uint32_t *)record)[1];
    for (int i = 0; i < 32; i++) move(loading, record + 8 + 8 * i, state->vectors[i], 8);
    move(loading, record + 8 + 8 * 32, state->other, 4);
}

static void load(ucontext_t *context, const struct state *state) {
    move_all(1, context, (struct state *)state);
    uint32_t status;
    memcpy(&status, state->other + 4, 4);
    for (int i = 0; i < 4; i++) status |= (state->flags >> i & 1) << (31 - i);
    context->uc_mcontext.arm_cpsr = status | THUMB << 5 | USER_MODE;
}

static void save(ucontext_t *context, struct state *state) {
    move_all(0, context, state);
    uint32_t status = context->uc_mcontext.arm_cpsr, sticky = status & STICKY;
    memcpy(state->other + 4, &sticky, 4);
    state->flags &= ~15;
    for (int i = 0; i < 4; i++) state->flags |= (status >> (31 - i) & 1) << i;
}
