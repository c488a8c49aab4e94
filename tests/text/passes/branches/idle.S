// test: all
// A branch goes if both ways lead to the same place. The comparison stays, since the flags may be a result.
// unless DECIDES: the two ways differ by one instruction.
// unless KEPT keep=api: the user wants the function as it is.

export api
  IF_EQUAL R0, 1, 1f
#if DECIDES
  ADDI R1, 1
#endif
1:
  ADD R0, R1
  RETURN
end api
