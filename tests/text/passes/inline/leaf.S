// test: all
// A frameless function that is called once goes in line.
// unless READS_STACK: it reads its caller's frame, at a distance that a call may change.
// unless READS_LINK aarch64,arm: it reads its return address.
// unless HAS_FRAME: it has a frame, which the caller's unwind rows do not describe.
// unless HOOK: it does nothing, so it is a place for a debugger to stop.
// unless HANDWRITTEN: what no compiler wrote stays as it is.
// unless KEPT keep=helper: the user wants the function as it is.

function helper
#if HAS_FRAME
  PROLOGUE
#endif
#if READS_STACK
  LOAD R1, SP, 1
#elif READS_LINK
  COPY R1, lr
#endif
#if !HOOK
  ADD R0, R2
#endif
#if HAS_FRAME
  EPILOGUE
#else
  RETURN
#endif
end helper

export api
  PROLOGUE
  CALL helper
  ADDI R0, 2
  EPILOGUE
end api
