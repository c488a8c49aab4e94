// The ways into and out of the unwinder for Android. cxx/frame.h has the layout of the registers, which lie above the
// two arguments.

.macro with_registers name, target
  begin \name
  sub $204, %esp
  mov 204(%esp), %eax
  mov %eax, 8 + 64(%esp)
  mov %ebx, 8 + 68 + 4 * 3(%esp)
  lea 208(%esp), %eax
  mov %eax, 8 + 68 + 4 * 4(%esp)
  mov %ebp, 8 + 68 + 4 * 5(%esp)
  mov %esi, 8 + 68 + 4 * 6(%esp)
  mov %edi, 8 + 68 + 4 * 7(%esp)
  mov 208(%esp), %eax
  mov %eax, (%esp)
  lea 8(%esp), %eax
  mov %eax, 4(%esp)
  call \target
  add $204, %esp
  ret
  finish \name
.endm

with_registers __sotrim_raise_from_here, __sotrim_raise
with_registers _Unwind_Resume, __sotrim_resume

// No register is free for both the block and the target, so the target waits on the new stack. The block lies far below.
begin __sotrim_load_registers
  mov 4(%esp), %eax
  mov 68 + 4 * 4(%eax), %ecx
  sub $4, %ecx
  mov 64(%eax), %edx
  mov %edx, (%ecx)
  mov 68 + 4 * 2(%eax), %edx
  mov 68 + 4 * 3(%eax), %ebx
  mov 68 + 4 * 5(%eax), %ebp
  mov 68 + 4 * 6(%eax), %esi
  mov 68 + 4 * 7(%eax), %edi
  mov 68(%eax), %eax
  mov %ecx, %esp
  pop %ecx
  jmp *%ecx
finish __sotrim_load_registers
