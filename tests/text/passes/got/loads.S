// test: i386
// The load stays for the PLT, a pointer and data. It goes where every call is bound here, and where every caller has
// done it. The routine that loads is opaque.
.att_syntax
.macro enter_with_got
  push %ebx; .cfi_adjust_cfa_offset 4
  .cfi_offset %ebx, -8
  call 1f; .cfi_adjust_cfa_offset 4
1:
  pop %ebx; .cfi_adjust_cfa_offset -4
2:
  add $_GLOBAL_OFFSET_TABLE_+(2b-1b), %ebx
.endm
.macro leave_with_got
  pop %ebx; .cfi_adjust_cfa_offset -4
  ret
.endm

export needless
  enter_with_got
  call imports@PLT
  leave_with_got
end needless

export pointer
  enter_with_got
  call *%eax
  leave_with_got
end pointer

export imports
  enter_with_got
  call inherits
  call puts@PLT
  leave_with_got
end imports

function inherits
  enter_with_got
  mov value@GOTOFF(%ebx), %eax
  leave_with_got
end inherits

  .data
value:
  .long 1
