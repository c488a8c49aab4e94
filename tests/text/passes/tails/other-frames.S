// test: x86_64 stress unchanged
// The same call under different rows stays apart.

export one
  save rbx
  mov esi, 1000
  call abort@PLT
end one

export two
  save rbp
  mov esi, 1000
  call abort@PLT
end two
