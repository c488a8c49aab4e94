// test: x86_64 unchanged
// `loop` changes its counter even where it decides nothing.

export api
  mov ecx, edi
  loop 1f
1:
  mov eax, ecx
  ret
end api
