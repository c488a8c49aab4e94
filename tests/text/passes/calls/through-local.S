// test: all
// A call of a function that cannot return has no way on.
// unless MAY_RETURN: one path through the callee returns.
// unless JUMPS_AWAY: the callee may leave through a pointer, to a function that returns.
// unless CODE_FOLLOWS: code that only the call leads to was meant to run.

function fail
#if MAY_RETURN || JUMPS_AWAY
  IF_EVEN R1, 1f
#if MAY_RETURN
  ADDI R0, 2
  RETURN
#else
  JUMP_AT R2
#endif
1:
#endif
  PROLOGUE
  CALL_IMPORT __stack_chk_fail
end fail

export api
  PROLOGUE
  IF_EQUAL R0, 0, 1f
  CALL fail
#if CODE_FOLLOWS
  ADDI R0, 3
#endif
1:
  ADDI R0, 1
  EPILOGUE
end api
