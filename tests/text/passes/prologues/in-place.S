// test: i386
// With no scratch register, the routine moves its return address below the frame. The shared load comes along.
.att_syntax

.irp name, one, two, three, four, five, six
export \name
  push %edi; .cfi_adjust_cfa_offset 4
  push %esi; .cfi_adjust_cfa_offset 4
  sub $20, %esp; .cfi_adjust_cfa_offset 20
  .cfi_offset %edi, -8
  .cfi_offset %esi, -12
  mov 32(%esp), %esi
  call *%esi
  add $20, %esp; .cfi_adjust_cfa_offset -20
  pop %esi; .cfi_adjust_cfa_offset -4
  pop %edi; .cfi_adjust_cfa_offset -4
  ret
end \name
.endr
