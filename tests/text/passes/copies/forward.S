// test: aarch64
// Readers of a copy read its source, and a result is computed where it is wanted.

export api
  mov x9, x1
  ldr x2, [x9, #8]
  add x10, x2, #1
  mov x0, x10
  ldp x9, x10, [x3]
  ret
end api
