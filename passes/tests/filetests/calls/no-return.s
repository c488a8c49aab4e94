// test: x86_64 passes=calls
// What follows a call that cannot return goes, also through a local function.

function fail
  save rbx
  call __stack_chk_fail@PLT
  restore rbx
  ret
end fail

export api
  save rbx
  call fail
  mov eax, 1
  restore rbx
  ret
end api
