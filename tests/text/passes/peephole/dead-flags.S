// test: x86_64,arm,i386
// The shorter form of an instruction sets the flags, so it needs them dead.
// unless FLAGS_LIVE: it stands between a comparison and its branch.
// unless HANDWRITTEN: what no compiler wrote stays as it is.

export api
#if FLAGS_LIVE
  cmp R0, R2
#endif
  SET R1, 0
#if !FLAGS_LIVE
  cmp R0, R2
#endif
#if X86
  jb 1f
#else
  blo 1f
#endif
  ADD R1, R0
1:
  STORE R1, R0, 0
  RETURN
end api
