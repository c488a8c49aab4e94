// test: aarch64 stress unchanged
// Each site needs the other's register across the sequence.

export one
  open_frame
  ldr x2, [x0]
  eor x2, x2, #3
  close_frame
  ret
end one

export two
  open_frame
  ldr x3, [x0]
  eor x3, x3, #3
  close_frame
  ret
end two
