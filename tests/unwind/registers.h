// The registers that an unwinder must recover for a frame.

#define MOST_SAVED 12

typedef struct {
  uintptr_t pc, sp, saved[MOST_SAVED];
} State;

// The DWARF numbers of the callee-saved registers.
#if defined __aarch64__
static const int SAVED[] = {19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29};
#elif defined __arm__
static const int SAVED[] = {4, 5, 6, 7, 8, 9, 10, 11};
#elif defined __i386__
static const int SAVED[] = {3, 5, 6, 7};
#else
static const int SAVED[] = {3, 6, 12, 13, 14, 15};
#endif
#define SAVED_COUNT ((int)(sizeof SAVED / sizeof *SAVED))

static uintptr_t stack_pointer(struct _Unwind_Context *context) {
#ifdef __arm__
  return _Unwind_GetGR(context, 13);
#else
  return _Unwind_GetCFA(context);
#endif
}
