// test: x86_64
// The callee ignores its second argument, and the caller its second result.

function helper
  lea eax, [rdi + 1]
  lea edx, [rdi + 2]
  ret
end helper

export api
  save rbx
  mov esi, 7
  call helper
  mov edx, eax
  restore rbx
  ret
end api
