// test: aarch64,arm
// A comparison with zero and its branch become `cbz`.
// unless FLAGS_LIVE: the flags may be a result, since nothing sets them again.

export api
  IF_EQUAL R0, 0, 1f
  ADD R1, R0
1:
#if !FLAGS_LIVE
  cmp R1, R2
#endif
  RETURN
end api
