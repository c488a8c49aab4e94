// test: x86_64 stress
// Functions whose addresses the code takes share their prologue.
// unless COUNTED_ON: a caller counts on one of them to leave the scratch register alone.
// has: function sotrim.prologue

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

function choose
  lea rax, [rip + one]
  lea rdx, [rip + two]
  test dil, 1
  cmovne rax, rdx
  jmp rax
end choose

export api
#if COUNTED_ON
  mov r11, rsi
#endif
  call choose
#if COUNTED_ON
  add rax, r11
#endif
  ret
end api
