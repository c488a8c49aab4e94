// test: x86_64 icf=all unchanged
// Equal constants keep their own addresses, so the functions that name them differ.

export one
  lea rax, [rip + one_value]
  imul edx, edi
  xor edx, 77
  ret
end one

export two
  lea rax, [rip + two_value]
  imul edx, edi
  xor edx, 77
  ret
end two

.section .rodata.one, "a"
one_value:
  .long 5

.section .rodata.two, "a"
two_value:
  .long 5
