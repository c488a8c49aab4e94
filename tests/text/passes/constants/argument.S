// test: x86_64
// All callers pass 1, which decides the branch.

function helper
  cmp edi, 1
  jne 1f
  mov eax, 5
  ret
1:
  mov eax, 6
  ret
end helper

export api
  save rbx
  mov edi, 1
  call helper
  restore rbx
  ret
end api
