// test: x86_64 stress unchanged
// A caller that takes a function's address may count on it to leave the scratch register alone.

.irp name, one, two
function \name
  save r15
  save r14
  save rbx
  lea eax, [rdi + rsi]
  restore rbx
  restore r14
  restore r15
  ret
end \name
.endr

export api
  lea rax, [rip + one]
  lea rdx, [rip + two]
  test dil, 1
  cmovne rax, rdx
  jmp rax
end api
