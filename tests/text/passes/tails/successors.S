// test: all stress
// Equal ends merge within a function.
// unless OTHER_SUCCESSOR: they lead on to different code.

export api
  IF_ODD R0, 1f
  ADDI R1, 1
  ADD R1, R2
  JUMP 2f
1:
  ADDI R1, 2
  ADD R1, R2
#if OTHER_SUCCESSOR
  JUMP 3f
#endif
2:
  ADDI R1, 1000
3:
  ADD R0, R1
  RETURN
end api
