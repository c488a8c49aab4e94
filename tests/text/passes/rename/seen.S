// test: aarch64 stress unchanged
// Each sequence leaves the other's register alone, and a caller outside may count on that.

function one
  open_frame
  ldr x9, [x0]
  add x9, x9, #3
  str x9, [x1]
  close_frame
  ret
end one

function two
  open_frame
  ldr x10, [x0]
  add x10, x10, #3
  str x10, [x1]
  close_frame
  ret
end two

export api
  cbz x2, one
  b two
end api
