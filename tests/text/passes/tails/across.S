// test: x86_64
// Equal ends merge across functions, as far as their rows agree.

export one
  save rbx
  mov edi, 1
  mov esi, 1000
  call outside@PLT
  add eax, 1000
  restore rbx
  ret
end one

export two
  save rbx
  mov edi, 2
  mov esi, 1000
  call outside@PLT
  add eax, 1000
  restore rbx
  ret
end two
