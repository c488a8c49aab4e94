// test: aarch64 stress
// Sequences that differ in a dead temporary share a body.

function one
  open_frame
  ldr x9, [x0]
  add x9, x9, #3
  str x9, [x1]
  ldp x9, x10, [x2]
  close_frame
  ret
end one

function two
  open_frame
  ldr x10, [x0]
  add x10, x10, #3
  str x10, [x1]
  ldp x10, x9, [x3, #16]
  close_frame
  ret
end two

export api
  cbz x2, one
  b two
end api
