// test: aarch64 passes=frames stress unchanged
// A compiler's outlined function stores into its caller's frame.

function spill
  stp x0, x1, [sp]
  ret
end spill

export api
  open_frame
  sub sp, sp, #16
  .cfi_def_cfa_offset 32
  bl spill
  mov x0, sp
  bl outside
  add sp, sp, #16
  .cfi_def_cfa_offset 16
  close_frame
  ret
end api
