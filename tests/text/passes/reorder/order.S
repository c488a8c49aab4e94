// test: all stress
// Independent instructions take one order.
// unless LOADS: loads keep their order, since memory may be volatile.
// unless STORE_AND_LOAD: the two may reach the same word.
// unless DEPENDENT: one reads what the other writes.
// unless HANDWRITTEN: what no compiler wrote stays as it is.

#if LOADS
#define FIRST LOAD R1, R0, 0
#define SECOND LOAD R2, R0, 1
#elif STORE_AND_LOAD
#define FIRST STORE R1, R0, 0
#define SECOND LOAD R2, R0, 0
#elif DEPENDENT
#define FIRST ADDI R1, 1000
#define SECOND ADD R2, R1
#else
#define FIRST ADDI R1, 1000
#define SECOND LOAD R2, R0, 1
#endif

export one
  FIRST
  SECOND
  RETURN
end one

export two
  SECOND
  FIRST
  RETURN
end two
