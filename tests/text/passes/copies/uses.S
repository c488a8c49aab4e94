// test: all
// The reader of a copy reads its source.
// unless SOURCE_CHANGES: the source changes before the copy is read.
// unless COPY_IS_RESULT: nothing overwrites the copy, so a caller outside may read it.
// unless CALL_BETWEEN: a callee outside may read the copy.
// unless HANDWRITTEN: what no compiler wrote stays as it is.

export api
  PROLOGUE
  COPY R2, R1
#if SOURCE_CHANGES
  ADDI R1, 16
#elif CALL_BETWEEN
  CALL_AT R0
#endif
  LOAD R0, R2, 0
#if !COPY_IS_RESULT
  LOAD R2, R1, 1
#endif
  EPILOGUE
end api
