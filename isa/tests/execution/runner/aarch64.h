// AArch64, with SVE vectors of 16 bytes. `other` holds FPSR, FPCR and the predicate registers.

#define TRAP 0

enum { PREDICATE_BYTES = 17 * 2 };

// Copies between the two, toward the context if `loading`.
static void move(int loading, void *context, void *state, size_t size) {
    memcpy(loading ? context : state, loading ? state : context, size);
}

static void move_all(int loading, mcontext_t *context, struct state *state) {
    move(loading, context->regs, state->general, 31 * 8);
    move(loading, &context->sp, &state->general[31], 8);
    move(loading, &context->pc, &state->pc, 8);
    uint8_t *next = context->__reserved;
    for (struct _aarch64_ctx *head; (head = (struct _aarch64_ctx *)next)->magic; next += head->size) {
        int is_sve = head->magic == SVE_MAGIC && head->size > sizeof(struct sve_context);
        if (head->magic != FPSIMD_MAGIC && !is_sve) continue;
        // Both records have the vectors after 16 bytes.
        for (int i = 0; i < 32; i++) move(loading, next + 16 + 16 * i, state->vectors[i], 16);
        if (is_sve) move(loading, next + 16 + 16 * 32, state->other + 8, PREDICATE_BYTES);
        else move(loading, &((struct fpsimd_context *)head)->fpsr, state->other, 8);
    }
}

static void load(ucontext_t *context, const struct state *state) {
    move_all(1, &context->uc_mcontext, (struct state *)state);
    context->uc_mcontext.pstate = 0;
    for (int i = 0; i < 4; i++) context->uc_mcontext.pstate |= (state->flags >> i & 1) << (31 - i);
}

static void save(ucontext_t *context, struct state *state) {
    move_all(0, &context->uc_mcontext, state);
    state->flags &= ~15;
    for (int i = 0; i < 4; i++) state->flags |= (context->uc_mcontext.pstate >> (31 - i) & 1) << i;
}
