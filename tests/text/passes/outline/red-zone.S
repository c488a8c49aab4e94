// test: x86_64 stress unchanged
// A call would overwrite what a leaf keeps below its stack pointer.

export one
  mov [rsp - 8], rdi
  imul eax, esi, 1000
  add eax, 2000
  xor eax, 3000
  add rax, [rsp - 8]
  ret
end one

export two
  mov [rsp - 8], rdi
  imul eax, esi, 1000
  add eax, 2000
  xor eax, 3000
  add rax, [rsp - 8]
  ret
end two
