// test: all stress
// Sequences that differ only in a temporary register share a body.
// unless OTHER_IS_LIVE: each function leaves the other's temporary alone, and a caller outside may count on that.
// unless HANDWRITTEN: what no compiler wrote keeps its registers.

.macro copies name, own, other, constant
export \name
  PROLOGUE
  LOAD \own, R0, 0
  STORE \own, R0, 1
  SET \own, \constant
#if !OTHER_IS_LIVE
  SET \other, \constant + 1
#endif
  EPILOGUE
end \name
.endm

copies one, R1, R2, 1000
copies two, R2, R1, 2000
