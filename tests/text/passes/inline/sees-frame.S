// test: x86_64 stress unchanged
// One callee reads its return address, and one an argument on the stack.

function caller
  mov rax, [rsp]
  ret
end caller

function seventh
  mov rax, [rsp + 8]
  ret
end seventh

export api
  save rbx
  call caller
  call seventh
  restore rbx
  ret
end api
