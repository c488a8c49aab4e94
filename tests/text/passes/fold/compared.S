// test: all
// Functions whose addresses are taken share their body, and still compare unequal.

.irp name, one, two
function \name
  ADDI R0, 1000
  ADD R0, R1
  ADDI R1, 2000
  ADD R0, R1
  RETURN
end \name
.endr

export api
  PROLOGUE
  ADDRESS S0, one
  ADDRESS S1, two
  CALL_AT S0
  CALL_AT S1
  cmp S0, S1
#if X86
  setne dl
#elif ARM
  it ne
  movne r2, #1
#else
  cset x2, ne
#endif
  EPILOGUE
end api
