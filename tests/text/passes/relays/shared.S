// test: x86_64 stress
// Two long branches on one condition share one of them.

export api
  test edi, edi
  jz 1f
  test esi, esi
  jz 1f
  .rept 13
  movabs rax, 0x1122334455667788
  .endr
1:
  ret
end api
