// test: x86_64 stress
// The body sees the stack one word lower, and jumps where the sequence called.

export one
  save rbx
  mov ebx, 1
  mov rdi, [rsp + 16]
  mov esi, 1000
  call outside@PLT
  ud2
end one

export two
  save rbx
  mov ebx, 2
  mov rdi, [rsp + 16]
  mov esi, 1000
  call outside@PLT
  ud2
end two

export returns
  ret
end returns
