// test: x86_64 passes=constants,copies,dead,peephole,inline,fold stress unchanged
// What was dead in the input stays. So does a marker with its operands, a wipe, and the call of a debugger's hook.

function overwritten
  mov eax, 111
  mov eax, edi
  ret
end overwritten

function marked
  mov edx, 7
  rol rdi, 3
  rol rdi, 61
  xchg rbx, rbx
  mov eax, edx
  ret
end marked

function wipes
  mov ecx, [rdi]
  lea eax, [rcx + rcx]
  imul eax, eax, 1000
  mov ecx, 0
  ret
end wipes

function hook
  ret
end hook

export api
  save rbx
  call overwritten
  mov ebx, eax
  call marked
  add ebx, eax
  call wipes
  add ebx, eax
  call hook
  mov eax, ebx
  restore rbx
  ret
end api
