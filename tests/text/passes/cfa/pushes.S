// test: x86_64
// A run of pushes, and one of pops, each count the frame from a copy of the stack pointer.
// unless LIVE: the scratch register holds a value throughout.
// unless KEPT keep=inner: the user wants the function as it is.
// unless HANDWRITTEN: nothing is added to assembly.
// has: mov r11, rsp
// has: push rbx
// has: mov r11, rsp
// has: pop r15

function work
#if LIVE
  mov r11, rdi
  call inner
  add rax, r11
#else
  call inner
#endif
  ret
end work

function inner
  save rbx
  save r12
  save r13
  save r14
  save r15
  lea rax, [rdi + rsi]
  call leaf
  restore r15
  restore r14
  restore r13
  restore r12
  restore rbx
  ret
end inner

function leaf
  inc rax
  ret
end leaf

export api
  jmp work
end api
