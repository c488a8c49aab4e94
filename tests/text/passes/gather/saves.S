// test: x86_64
// Work between the saves moves after them.

export api
  save rbp
  mov eax, edi
  save rbx
  mov ebx, eax
  call [rsi]
  mov eax, ebx
  restore rbx
  add eax, 1
  restore rbp
  ret
end api
