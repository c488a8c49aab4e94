// test: all stress
// Of two long branches to one place on one condition, the first takes a short branch to the second.
// unless OTHER_CONDITION: the second would not always go on.
// unless KEPT keep=api: the user wants the function as it is.
// has: function api
// has: to=api.2
// has: api.2:
// has: to=finish

export api
  IF_ODD R0, finish
  COPY R0, R1
#if OTHER_CONDITION
  IF_EVEN R0, finish
#else
  IF_ODD R0, finish
#endif
  // More than a short branch can skip.
#if AARCH64
  .rept 8200
#else
  .rept 70
#endif
  ADDI R2, 1000
  .endr
  RETURN
end api

// AArch64 has no long form of these branches, so only the linker can make them reach.
#if AARCH64
  .section .text.finish, "ax"
#endif
function finish
  ADDI R2, 1
  RETURN
end finish
