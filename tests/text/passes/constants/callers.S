// test: all
// Every caller passes the same number, which decides the branch.
// unless OTHER_VALUE: a second call passes something else.
// unless ADDRESS_TAKEN: a pointer may lead to other callers.
// unless CLOBBERED: an import runs in between, and may change the register.
// unless HANDWRITTEN: what no compiler wrote stays as it is.
// not run: helper.2: in most of these, nothing takes the other way

function helper
  IF_DIFFERENT R1, 1, 1f
  ADDI R0, 5
  RETURN
1:
  ADDI R0, 6
  RETURN
end helper

export api
  PROLOGUE
  SET R1, 1
#if CLOBBERED
  CALL_AT R2
#endif
  CALL helper
#if OTHER_VALUE
  SET R1, 2
  CALL helper
#elif ADDRESS_TAKEN
  ADDRESS R2, helper
#endif
  EPILOGUE
end api
