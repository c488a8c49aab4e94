// test: aarch64 passes=frames
// A frame that only serves a last call of a leaf goes.

function leaf
  add x0, x0, #1
  ret
end leaf

export api
  open_frame
  mov x29, sp
  bl leaf
  close_frame
  ret
end api
