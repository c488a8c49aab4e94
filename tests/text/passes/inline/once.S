// test: aarch64
// A leaf that is called once goes in line, and its tail call becomes a call.

function helper
  cbz x0, 1f
  b outside
1:
  mov x0, #1
  ret
end helper

export api
  open_frame
  bl helper
  add x0, x0, #2
  close_frame
  ret
end api
