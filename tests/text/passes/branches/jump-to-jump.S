// test: x86_64 stress
// A branch to a jump goes to its target, and one that decides nothing goes.

export api
  test edi, edi
  je 1f
  cmp esi, 1
  jne 2f
2:
  mov eax, 1
  ret
1:
  jmp 3f
3:
  xor eax, eax
  ret
end api
