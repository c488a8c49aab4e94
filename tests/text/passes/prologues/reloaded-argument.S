// test: x86_64 stress
// A function that restores an argument has no convention of its own, if all its callers are in sight.
// unless EXPORTED: an unseen caller may count on any register.
// has: function sotrim.prologue

.irp name, one, two
#if EXPORTED
  .globl \name
  .protected \name
#endif
function \name
  save r15
  save r14
  save rsi
  lea eax, [rdi + rsi]
  xor esi, esi
  add eax, esi
  restore rsi
  restore r14
  restore r15
  ret
end \name
.endr

export api
  call one
  mov edi, eax
  call two
  ret
end api
