// test: x86_64 unchanged
// gcc knows where this pointer leads, and that the callee leaves the PLT's scratch register alone.

function callee
  mov eax, edi
  ret
end callee

export api
  save rbx
  lea rbx, [rip + callee]
  mov r11d, esi
  call rbx
  add eax, r11d
  restore rbx
  ret
end api
