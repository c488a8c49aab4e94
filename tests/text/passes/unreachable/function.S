// test: all
// A function that nothing names goes.
// unless POINTER: data that an export reads holds its address.
// unless EXPORTED: another module may call it.
// unless CONSTRUCTOR: the loader calls it.
// unless RETAINED: its section is marked to be kept.
// not run: spare.0: as a constructor it runs before the driver watches, and nothing calls a retained function

export api
#if POINTER
  ADDRESS R1, table
  LOAD R1, R1, 0
  JUMP_AT R1
#else
  ADDI R0, 1
  RETURN
#endif
end api

#if RETAINED
  .section .text.spare, "axR"
#elif EXPORTED
  .globl spare
#endif
function spare
  ADDI R0, 2
  RETURN
end spare

#if POINTER || CONSTRUCTOR
#if POINTER
  .data
#else
  .section .init_array, "aw"
#endif
  .p2align 3
table:
  .dc.a spare
#endif
