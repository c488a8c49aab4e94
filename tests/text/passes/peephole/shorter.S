// test: x86_64
// Zero is made with `xor` only where the flags are dead.

export api
  cmp edi, esi
  mov eax, 0
  sete al
  mov edx, 0
  add edx, eax
  ret
end api
