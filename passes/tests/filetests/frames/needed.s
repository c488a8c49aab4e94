// test: x86_64 passes=frames stress unchanged
// A convention may keep more registers than the ABI, and an import may read its return address.

export keeps_more
  save rsi
  lea esi, [rcx + 1]
  imul esi, esi
  mov eax, esi
  restore rsi
  ret
end keeps_more

export calls_out
  save rbx
  call outside@PLT
  restore rbx
  ret
end calls_out
