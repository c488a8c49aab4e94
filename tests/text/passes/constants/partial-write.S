// test: x86_64 unchanged
// A write of one byte leaves the rest, and writable data may change.

export api
  mov eax, 0x12345601
  mov al, sil
  cmp eax, 0x12345601
  jne 1f
  mov edx, [rip + value]
  cmp edx, 1
  jne 1f
  inc eax
1:
  ret
end api

.data
value:
  .long 1
