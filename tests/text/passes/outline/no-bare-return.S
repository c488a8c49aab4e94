// test: x86_64 passes=outline,prologues stress unchanged
// An object whose functions return through a thunk gains no return of its own, even in one that never returns.

.irp name, one, two
export \name
  save rbx
  mov ebx, [rdi + 1000]
  mov [rsi + 1000], ebx
  mov rdi, \name\()_argument@GOTPCREL[rip]
  call \name\()_fail@PLT
end \name
.endr

export leaf
  mov ebx, [rdi + 1000]
  mov [rsi + 1000], ebx
  jmp __x86_return_thunk@PLT
end leaf
