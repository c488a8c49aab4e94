// test: x86_64,arm,i386
// The address of a variable that is bound here is formed without its GOT slot.
// unless INTERPOSABLE: another module may define the variable.
// unless HANDWRITTEN x86_64,i386: what no compiler wrote stays as it is.
// unless KEPT keep=api: the user wants the function as it is.

export api
  ADDRESS_FROM_GOT R1, value
  LOAD R0, R1, 0
  RETURN
end api

  .data
  .globl value
#if !INTERPOSABLE
  .hidden value
#endif
  .type value, %object
  .p2align 3
value:
  .dc.a 42
