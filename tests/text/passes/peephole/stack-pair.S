// test: aarch64,arm
// Loads of neighbouring words of the stack become one.
// unless OTHER_MEMORY: any other memory may be a device, whose registers are read one by one.
// unless APART: the words are not neighbours.

#if OTHER_MEMORY
#define BASE R2
#else
#define BASE SP
#endif

#if ARM
// Only the wide forms gain by it.
#define FIRST r8
#define SECOND r9
#else
#define FIRST R0
#define SECOND R1
#endif

export api
  LOAD FIRST, BASE, 0
#if APART
  LOAD SECOND, BASE, 2
#else
  LOAD SECOND, BASE, 1
#endif
  RETURN
end api
