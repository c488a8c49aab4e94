// test: all
// An argument goes if the callee overwrites it unread.
// unless READ: the callee reads it.
// unless PASSED_THROUGH: the callee leaves it alone, so a caller outside may read it.
// unless PASSED_ON: the callee first calls through a pointer, and that function may read it.
// unless LOADED: the load may be volatile.
// unless DEAD_IN_INPUT: no convention explains it, so it is there for something else.
// unless HANDWRITTEN: what no compiler wrote stays as it is.
// unless KEPT keep=api: the user wants the function as it is.

function helper
#if READ || DEAD_IN_INPUT
  ADD R0, R1
#elif PASSED_ON
  PROLOGUE
  CALL_AT R2
#endif
#if !PASSED_THROUGH
  SET R1, 2000
#endif
  ADDI R0, 1
#if PASSED_ON
  EPILOGUE
#else
  RETURN
#endif
end helper

export api
  PROLOGUE
#if LOADED
  LOAD R1, R0, 0
#else
  SET R1, 1000
#endif
#if DEAD_IN_INPUT
  COPY R1, R2
#endif
  CALL helper
  EPILOGUE
end api
