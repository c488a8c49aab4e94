// test: aarch64 stress unchanged
// The callee reads its return address.

function caller
  mov x0, x30
  ret
end caller

export api
  open_frame
  bl caller
  close_frame
  ret
end api
