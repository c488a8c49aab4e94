// test: x86_64 unchanged
// A caller that we cannot see may take a result from any register, a scratch register too.

export api
  lea rsi, [rdi + 1]
  mov rax, rsi
  lea r11, [rdi + 2]
  mov rdx, r11
  ret
end api
