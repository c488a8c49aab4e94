// test: aarch64 unchanged
// The source changes first; the copy clears the high half; a store may not write back what it stores.

export changed
  mov x9, x1
  add x1, x1, #1
  add x0, x9, x1
  ret
end changed

export narrow
  mov w9, w1
  add x0, x0, x9
  ret
end narrow

export written_back
  mov x9, x1
  str x9, [x1], #8
  ret
end written_back
