// test: i386 unchanged
// gcc's realigned frames have rules that are expressions, so no slot is known to be private.
#define IDENT GCC

export api
  lea ecx, [esp + 4]
  .cfi_def_cfa ecx, 0
  and esp, -16
  push dword ptr [ecx - 4]
  mov [eax], edx
  push ebp
  mov ebp, esp
  .cfi_escape 0x10, 5, 2, 0x75, 0
  push ecx
  .cfi_escape 0x0f, 3, 0x75, 0x7c, 6
  call edx
  pop ecx
  .cfi_def_cfa ecx, 0
  pop ebp
  .cfi_restore ebp
  lea esp, [ecx - 4]
  .cfi_def_cfa esp, 4
  ret
end api
