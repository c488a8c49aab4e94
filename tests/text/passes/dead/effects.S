// test: x86_64 unchanged
// A load may be volatile, a division may trap, flags and private results are read, and a wipe is meant.

function helper
  mov r11d, 3
  cmp edi, esi
  ret
end helper

export api
  save rbx
  mov r10d, [rdi]
  mov r10d, 1
  div r10d
  call helper
  adc eax, r11d
  xor r10d, r10d
  restore rbx
  ret
end api
