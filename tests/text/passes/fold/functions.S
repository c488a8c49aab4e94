// test: all
// Equal functions that are only called become one.
// unless OTHER_CONSTANT: they differ in a constant.
// unless OTHER_VARIABLE: they use different variables with the same initial value.
// unless OTHER_CALLEE: they are equal but for callees that differ.
// unless KEPT keep=two: the user wants one of them as it is.
// unless TURNED_OFF icf=none: the user wants no folding.

.macro counts name, step, variable, callee
function \name
  ADDRESS R1, \variable
  LOAD R2, R1, 0
  ADDI R2, \step
  STORE R2, R1, 0
  ADD R0, R2
  JUMP \callee
end \name
.endm

counts one, 1, first, finish
#if OTHER_CONSTANT
counts two, 2, first, finish
#elif OTHER_VARIABLE
counts two, 1, second, finish
#elif OTHER_CALLEE
counts two, 1, first, finish_late
function finish_late
  ADDI R0, 4
  RETURN
end finish_late
#else
counts two, 1, first, finish
#endif

function finish
  ADDI R0, 3
  RETURN
end finish

export api
  PROLOGUE
  CALL one
  CALL two
  EPILOGUE
end api

.irp name, first, second
  .section .data.\name, "aw"
  .p2align 3
\name:
  .dc.a 5
.endr
