// The thunks that the `extern` forms of retpolines leave to the program.

#ifdef __x86_64__
#define SP %rsp
#define REGISTERS rax, rbx, rcx, rdx, rsi, rdi, rbp, r8, r9, r10, r11, r12, r13, r14, r15
#else
#define SP %esp
#define REGISTERS eax, ebx, ecx, edx, esi, edi, ebp
#endif

.macro thunk name, fix:vararg
  .section .text.\name, "ax", @progbits
  .globl \name
  .hidden \name
  .type \name, @function
\name:
  call 2f
1:
  pause
  lfence
  jmp 1b
2:
  \fix
  ret
  .size \name, . - \name
.endm

.irp register, REGISTERS
  thunk __x86_indirect_thunk_\register, mov %\register, (SP)
.endr
thunk __x86_return_thunk, lea __SIZEOF_POINTER__(SP), SP

.section .note.GNU-stack, "", @progbits
