// Has something of each kind that a library can hold.

struct Failure { int code; };
struct Guard { ~Guard(); };

extern int imported_count;
extern __thread int imported_slot;
int imported(int);

static __thread int own_slot = 5;
__attribute__((tls_model("initial-exec"))) __thread int fixed_slot;
static int counts[4] = {1, 2, 3, 4};
int *pointers[] = {&counts[1], &counts[2], &counts[3], &imported_count + 1};
const char *greeting = "hello";

__attribute__((constructor)) static void start() { counts[0] = imported(own_slot); }

int choose(int which) {
  switch (which) {
    case 0: return imported(7) + own_slot++;
    case 1: return imported(imported_count) * 3;
    case 2: return imported(imported_slot) - 9;
    case 3: return imported(fixed_slot) ^ 5;
    case 4: return imported(counts[which & 3]++) | 2;
    case 5: return imported(imported(1)) / 11;
#define CASE(n) case n: return imported(imported(n) << n) % n;
    CASE(6) CASE(7) CASE(8) CASE(9) CASE(10) CASE(11) CASE(12) CASE(13) CASE(14) CASE(15)
    default: return 0;
  }
}

int attempt(int value) throw(Failure, long) {
  try {
    Guard guard;
    return imported(choose(value));
  } catch (Failure &failure) {
    return failure.code;
  } catch (int number) {
    return imported(number);
  }
}

// The bytes after the call are no instruction, so this stays opaque.
asm(".pushsection .text.raw,\"ax\"\n.globl raw\n.type raw,%function\n.p2align 2\nraw:\n"
#ifdef __arm__
    "bl _Z8importedi\n"
#elif defined __aarch64__
    ".cfi_startproc\nadrp x0, :got:imported_count\nldr x0, [x0, :got_lo12:imported_count]\nbl _Z8importedi\n"
#else
    ".cfi_startproc\ncall _Z8importedi@PLT\n"
#endif
    ".long -1\n"
#ifndef __arm__
    ".cfi_def_cfa_offset 32\n.cfi_endproc\n"
#endif
    ".size raw, .-raw\n.popsection");
