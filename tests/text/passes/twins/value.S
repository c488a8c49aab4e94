// test: all stress
// Functions that differ in one constant become one, with a parameter.
// unless AFTER_CALL: the callee may change the register that would carry the parameter.
// unless NO_REGISTER i386: the constant's register brings an argument, and there is no scratch register.
// unless OTHER_OPERATION: the difference is not a value that can be passed.
// unless HANDWRITTEN: what no compiler wrote stays as it is.

.macro twin name, constant
export \name
  PROLOGUE
#if AFTER_CALL
  CALL_AT R2
#elif NO_REGISTER
  ADD R0, R1
#endif
#if OTHER_OPERATION
  ADDI R1, \constant
#else
  SET R1, \constant
#endif
  ADD R0, R1
  EPILOGUE
end \name
.endm

twin one, 1000
twin two, 2000
