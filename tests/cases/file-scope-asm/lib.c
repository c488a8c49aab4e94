// The helper gives x + 1 and whether x < 10.
#if defined __aarch64__
#define BODY ".cfi_startproc\nadd x11, x10, #1\ncmp x10, #10\nret\n.cfi_endproc\n"
#define ARGUMENT "x10"
#define RESULT "x11"
#define THROUGH_POINTER "blr %3"
#define DIRECTLY "bl local_helper"
#define AROUND(call) call "\ncset %w1, lo"
#define CLOBBERS "x30", "x16", "x17", "cc"
#elif defined __arm__
#define PREFIX ".syntax unified\n.thumb\n.thumb_func\n"
#define BODY ".fnstart\nadd r12, r3, #1\ncmp r3, #10\nbx lr\n.fnend\n"
#define ARGUMENT "r3"
#define RESULT "r12"
#define THROUGH_POINTER "blx %3"
#define DIRECTLY "bl local_helper"
#define AROUND(call) call "\nite lo\nmovlo %1, #1\nmovhs %1, #0"
#define CLOBBERS "lr", "cc"
#elif defined __i386__
#define BODY ".cfi_startproc\nlea 1(%edi), %ecx\ncmp $10, %edi\nret\n.cfi_endproc\n"
#define ARGUMENT "edi"
#define RESULT "ecx"
#define THROUGH_POINTER "call *%3"
#define DIRECTLY "call local_helper"
#define AROUND(call) call "\nsbb %1, %1"
#define CLOBBERS "cc"
#else
#define BODY ".cfi_startproc\nlea 1(%rdi), %rsi\ncmp $10, %rdi\nret\n.cfi_endproc\n"
#define ARGUMENT "rdi"
#define RESULT "rsi"
#define THROUGH_POINTER "call *%3"
#define DIRECTLY "call local_helper"
#define AROUND(call) call "\nsbb %1, %1"
#define CLOBBERS "cc"
#endif

#ifndef PREFIX
#define PREFIX ""
#endif

#define HELPER(name) \
  ".text\n.balign 4\n.globl " name "\n.type " name ", %function\n" PREFIX name ":\n" BODY ".size " name ", . - " name "\n"
__asm__(HELPER("helper") HELPER("local_helper") ".hidden local_helper");

void helper(void);
static void (*volatile pointer)(void) = helper;

int check(long x, long result, int is_below);

// Each calls `check`, so that it keeps nothing below its stack pointer.
#define CALLER(name, call)                                                                                     \
  static int name(long x) {                                                                                    \
    void (*target)(void) = pointer;                                                                            \
    register long argument __asm__(ARGUMENT) = x, result __asm__(RESULT) = 0;                                  \
    int is_below;                                                                                              \
    __asm__ volatile(AROUND(call) : "+&r"(result), "=r"(is_below) : "r"(argument), "r"(target) : CLOBBERS);    \
    return !check(x, result, is_below != 0);                                                                   \
  }
CALLER(through_pointer, THROUGH_POINTER)
CALLER(directly, DIRECTLY)

int count_faults(long x) { return through_pointer(x) + directly(x); }
