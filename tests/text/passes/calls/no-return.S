// test: x86_64
// A call that cannot return has no way on, also through a local function.

function fail
  save rbx
  call __stack_chk_fail@PLT
end fail

export api
  save rbx
  test edi, edi
  je 1f
  call fail
1:
  mov eax, 1
  restore rbx
  ret
end api
