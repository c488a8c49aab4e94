// test: x86_64 stress unchanged
// A private convention passes a value in the scratch register.

function one
  save r15
  save r14
  save rbx
  mov rdi, r11
  call one_outside@PLT
  ud2
end one

function two
  save r15
  save r14
  save rbx
  mov rdi, r11
  call two_outside@PLT
  ud2
end two

export api
  mov r11, rsi
  test edi, edi
  jz one
  jmp two
end api
