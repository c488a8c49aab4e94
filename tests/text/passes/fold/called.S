// test: x86_64
// Called functions fold, through recursion. An exported one keeps its address, as a jump.

function first
  shr edi
  jz 1f
  add esi, 1000
  jmp first
1:
  mov eax, esi
  ret
end first

function second
  shr edi
  jz 1f
  add esi, 1000
  jmp second
1:
  mov eax, esi
  ret
end second

export one
  lea eax, [rdi + rsi * 4 + 100]
  imul eax, edx
  xor eax, 77
  ret
end one

export two
  lea eax, [rdi + rsi * 4 + 100]
  imul eax, edx
  xor eax, 77
  ret
end two

export api
  save rbx
  call first
  call second
  restore rbx
  ret
end api
