// test: i386 stack-arguments=1
// The stack stays at the depth of the calls, also round the loop, and the local keeps its address.
.att_syntax

export calls
  sub $12, %esp; .cfi_adjust_cfa_offset 12
  mov %eax, 8(%esp)
1:
  sub $12, %esp; .cfi_adjust_cfa_offset 12
  push %esi; .cfi_adjust_cfa_offset 4
  call *%edi
  add $16, %esp; .cfi_adjust_cfa_offset -16
  mov 8(%esp), %eax
  sub $8, %esp; .cfi_adjust_cfa_offset 8
  push %eax; .cfi_adjust_cfa_offset 4
  push $0; .cfi_adjust_cfa_offset 4
  call *%ebx
  add $16, %esp; .cfi_adjust_cfa_offset -16
  test %eax, %eax
  jne 1b
  add $12, %esp; .cfi_adjust_cfa_offset -12
  ret
end calls
