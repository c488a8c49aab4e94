// test: aarch64 passes=inline,constants stress
// Of two copies of a branch that both go the same way, only the first is decided.

function remainder
  cbz w1, 1f
  udiv w8, w0, w1
  msub w0, w8, w1, w0
1:
  ret
end remainder

export api
  open_frame
  mov w1, #9
  bl remainder
  mov w1, #0xe68a
  movk w1, #0xefd0, lsl #16
  bl remainder
  mov w1, w2
  bl remainder
  close_frame
  ret
end api
