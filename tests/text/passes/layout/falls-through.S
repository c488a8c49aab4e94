// test: x86_64
// A function goes right before the one that it jumps to.

export target
  imul eax, edi, 1000
  ret
end target

export other
  xor eax, eax
  ret
end other

export api
  inc edi
  jmp target
end api
