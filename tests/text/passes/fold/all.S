// test: x86_64 icf=all
// Exported functions may share an address when that is asked for.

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
