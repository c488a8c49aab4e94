// test: x86_64 stress
// Functions that differ in one constant become one, with a parameter.

export one
  save rbx
  mov ebx, edi
  imul edi, edi, 1000
  xor edi, 2000
  mov esi, 1000
  call outside@PLT
  imul eax, ebx
  add eax, 3000
  xor eax, 4000
  restore rbx
  ret
end one

export two
  save rbx
  mov ebx, edi
  imul edi, edi, 1000
  xor edi, 2000
  mov esi, 2000
  call outside@PLT
  imul eax, ebx
  add eax, 3000
  xor eax, 4000
  restore rbx
  ret
end two
