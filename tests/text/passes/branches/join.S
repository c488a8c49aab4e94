// test: all
// A block with one way in joins the block before it.
// unless SECOND_ENTRY: another function jumps to it too.
// unless KEPT keep=api: the user wants the function as it is.

export api
  ADDI R0, 1
  JUMP .Lrest
.Lrest:
  ADD R0, R1
  ADDI R0, 1000
  ADDI R1, 2000
  RETURN
end api

#if SECOND_ENTRY
export other
  ADDI R0, 2
  JUMP .Lrest
end other
#endif
