// test: x86_64 unchanged
// Two pushes cost less than the copy would.

export api
  save rbx
  save r12
  lea rax, [rdi + rsi]
  CALL_IMPORT other
  restore r12
  restore rbx
  ret
end api
