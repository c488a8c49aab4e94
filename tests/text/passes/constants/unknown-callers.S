// test: x86_64 unchanged
// A function whose address is taken has other callers, and an import may change any register.
// not run: helper.2: only those other callers would take this way

function helper
  cmp edi, 1
  jne 1f
  mov eax, 5
  ret
1:
  mov eax, 6
  ret
end helper

export api
  save rbx
  mov edi, 1
  call helper
  mov edi, 0x12345678
  call outside@PLT
  mov edi, 0x12345678
  lea rax, [rip + helper]
  restore rbx
  ret
end api
