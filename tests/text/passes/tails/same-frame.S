// test: all stress
// Equal ends merge across functions.
// unless OTHER_FRAME: the unwinder needs different rows at the two calls.
// unless OTHER_CALLEE: the last instructions differ in their target.
// unless KEPT keep=two: the user wants one of the functions as it is.

export one
  PROLOGUE
  ADDI R0, 1
  ADD R1, R0
  CALL_IMPORT abort
end one

export two
  PROLOGUE
#if OTHER_FRAME
  GROW_FRAME
#endif
  ADDI R0, 2
  ADD R1, R0
#if OTHER_CALLEE
  CALL_IMPORT __stack_chk_fail
#else
  CALL_IMPORT abort
#endif
end two
