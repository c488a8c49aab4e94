// test: x86_64,i386,arm
// A block moves to where its branch reaches it with the short form.
// unless NEAR: the branch is short already.
// has: function api
// has: api.3:
// has: ...2
// has: api.4:
// has: ...3e8

export api
  IF_ODD R1, 2f
  IF_ODD R0, 1f
  ADDI R0, 5
  RETURN
1:
#if !NEAR
  .rept 70
  ADDI R2, 1000
  .endr
#endif
  RETURN
2:
  ADDI R1, 2
  RETURN
end api
