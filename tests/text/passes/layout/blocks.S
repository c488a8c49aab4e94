// test: all
// Blocks are ordered so that the jumps between them vanish.
// unless BRANCHED_TO: the compiler chose to fall into the middle block, and that stays.
// unless KEPT keep=api: the user wants the function as it is.

export api
  ADDI R0, 1
#if BRANCHED_TO
  IF_ODD R1, 2f
#else
  JUMP 2f
#endif
1:
  ADD R0, R1
  RETURN
2:
  ADDI R1, 2
  JUMP 1b
end api
