// test: x86_64,i386 stress stack-arguments=1
// The release after one call and the allocation before the next cancel, and a push becomes a store.
// unless PAGES: allocations of a page stay apart, so that each can be probed.
// unless HANDWRITTEN: what no compiler wrote stays as it is.
// unless KEPT keep=api: the user wants the function as it is.

#if PAGES
#define PADDING 4096
#else
#define PADDING 24
#endif

.macro call_with argument
  sub SP, PADDING
  .cfi_adjust_cfa_offset PADDING
  push \argument
  .cfi_adjust_cfa_offset WORD_SIZE
  call S0
  add SP, PADDING + WORD_SIZE
  .cfi_adjust_cfa_offset -(PADDING + WORD_SIZE)
.endm

export api
  call_with R1
  call_with R0
  ret
end api
