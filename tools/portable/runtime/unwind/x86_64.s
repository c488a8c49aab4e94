// The ways into and out of the unwinder for Android. cxx/frame.h has the layout of the registers.

.macro with_registers name, target
  begin \name
  sub $328, %rsp
  mov 328(%rsp), %rax
  mov %rax, 64(%rsp)
  mov %rbx, 72 + 8 * 3(%rsp)
  mov %rbp, 72 + 8 * 6(%rsp)
  lea 336(%rsp), %rax
  mov %rax, 72 + 8 * 7(%rsp)
  mov %r12, 72 + 8 * 12(%rsp)
  mov %r13, 72 + 8 * 13(%rsp)
  mov %r14, 72 + 8 * 14(%rsp)
  mov %r15, 72 + 8 * 15(%rsp)
  mov %rsp, %rsi
  call \target
  add $328, %rsp
  ret
  finish \name
.endm

with_registers __sotrim_raise_from_here, __sotrim_raise
with_registers _Unwind_Resume, __sotrim_resume

begin __sotrim_load_registers
  mov 64(%rdi), %rcx
  mov 72(%rdi), %rax
  mov 72 + 8 * 1(%rdi), %rdx
  mov 72 + 8 * 3(%rdi), %rbx
  mov 72 + 8 * 6(%rdi), %rbp
  mov 72 + 8 * 12(%rdi), %r12
  mov 72 + 8 * 13(%rdi), %r13
  mov 72 + 8 * 14(%rdi), %r14
  mov 72 + 8 * 15(%rdi), %r15
  mov 72 + 8 * 7(%rdi), %rsp
  jmp *%rcx
finish __sotrim_load_registers
