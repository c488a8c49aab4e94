// test: i386 unchanged
// The slot that held the address is gone at the tail call, so the callee's load from the same place stays.
// The routine that loads is opaque.

export api
  sub esp, 12
  .cfi_adjust_cfa_offset 12
  call 1f
1:
  .cfi_adjust_cfa_offset 4
  pop ecx
  .cfi_adjust_cfa_offset -4
.att_syntax
2:
  addl $_GLOBAL_OFFSET_TABLE_ + (2b - 1b), %ecx
.intel_syntax noprefix
  mov [esp + 4], ecx
  mov edx, ecx
  add esp, 12
  .cfi_adjust_cfa_offset -12
  jmp callee
end api

function callee
  push ebx
  .cfi_adjust_cfa_offset 4
  .cfi_rel_offset ebx, 0
  sub esp, 8
  .cfi_adjust_cfa_offset 8
  mov eax, esp
  mov dword ptr [eax + 4], 42
  mov ebx, [esp + 4]
  call leaf
  add esp, 8
  .cfi_adjust_cfa_offset -8
  pop ebx
  .cfi_adjust_cfa_offset -4
  ret
end callee

function leaf
  mov eax, 1
  ret
end leaf
