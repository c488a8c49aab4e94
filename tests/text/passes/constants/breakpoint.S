// test: x86_64 passes=constants,dead unchanged resume
// A handler may read and set any register at a breakpoint.

function stops
  mov eax, 1
  int3
  mov esi, ecx
  cmp eax, 1
  je 1f
  xor eax, eax
1:
  ret
end stops

export api
  mov edi, 21
  jmp stops
end api
