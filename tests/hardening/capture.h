// `capture(function, registers)` loads the scratch registers from an array, calls the function, and stores them again.
// First come ARGUMENTS registers for arguments, then the other general ones, and last the low half of a vector register.
// The result's register is left out.

#if defined __aarch64__
enum { ARGUMENTS = 7, GENERAL = 15 };
#define MOVE_ALL(pair) \
  pair " x1, x2, [x19]\n" pair " x3, x4, [x19, #16]\n" pair " x5, x6, [x19, #32]\n" pair " x7, x8, [x19, #48]\n" \
  pair " x9, x10, [x19, #64]\n" pair " x11, x12, [x19, #80]\n" pair " x13, x14, [x19, #96]\n"
#define BODY \
  "stp x19, x30, [sp, #-16]!\nmov x19, x1\nmov x16, x0\nmov x0, #1\n" \
  MOVE_ALL("ldp") "ldr x15, [x19, #112]\nldr d1, [x19, #120]\nblr x16\n" \
  MOVE_ALL("stp") "str x15, [x19, #112]\nstr d1, [x19, #120]\nldp x19, x30, [sp], #16\nret"
#elif defined __arm__
enum { ARGUMENTS = 3, GENERAL = 4 };
#define BODY \
  "push {r4-r6, lr}\nmov r4, r1\nmov r5, r0\nmov r0, #1\nldm r4, {r1-r3, r12}\nvldr s2, [r4, #16]\nblx r5\n" \
  "stm r4, {r1-r3, r12}\nvstr s2, [r4, #16]\npop {r4-r6, pc}"
#elif defined __i386__
enum { ARGUMENTS = 2, GENERAL = 2 };
#define BODY \
  "push %ebx\nmov 8(%esp), %eax\nmov 12(%esp), %ebx\nmov (%ebx), %ecx\nmov 4(%ebx), %edx\nmovd 8(%ebx), %xmm1\n" \
  "push $0\npush $1\ncall *%eax\nadd $8, %esp\nmov %ecx, (%ebx)\nmov %edx, 4(%ebx)\nmovd %xmm1, 8(%ebx)\npop %ebx\nret"
#else
enum { ARGUMENTS = 6, GENERAL = 8 };
#define BODY \
  "push %rbx\nmov %rsi, %rbx\nmov %rdi, %rax\n" \
  "mov (%rbx), %rdi\nmov 8(%rbx), %rsi\nmov 16(%rbx), %rdx\nmov 24(%rbx), %rcx\nmov 32(%rbx), %r8\n" \
  "mov 40(%rbx), %r9\nmov 48(%rbx), %r10\nmov 56(%rbx), %r11\nmovq 64(%rbx), %xmm1\ncall *%rax\n" \
  "mov %rdi, (%rbx)\nmov %rsi, 8(%rbx)\nmov %rdx, 16(%rbx)\nmov %rcx, 24(%rbx)\nmov %r8, 32(%rbx)\n" \
  "mov %r9, 40(%rbx)\nmov %r10, 48(%rbx)\nmov %r11, 56(%rbx)\nmovq %xmm1, 64(%rbx)\npop %rbx\nret"
#endif

__attribute__((naked, noinline)) static void capture(void *function, word registers[GENERAL + 1]) { __asm__(BODY); }
