// test: all
// A branch is turned round, so that the block which it skipped to falls into the join.
// unless NO_JUMP: every block falls into another already.
// unless KEPT keep=api: the user wants the function as it is.

export api
  IF_ODD R1, 2f
1:
  ADD R0, R1
  RETURN
2:
  ADDI R1, 2
#if NO_JUMP
  RETURN
#else
  JUMP 1b
#endif
end api
