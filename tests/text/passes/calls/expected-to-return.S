// test: x86_64 unchanged
// Code that only the call leads to was meant to run, and a trap there is a guard.

export api
  save rbx
  call __assert_fail@PLT
  mov eax, 1
  restore rbx
  ret
end api

export guarded
  save rbx
  call __stack_chk_fail@PLT
  ud2
end guarded
