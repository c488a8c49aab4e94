// test: aarch64 stress
// A leaf keeps its return address in a spare register, and its rows say so.

export one
  mul x0, x0, x1
  eor x0, x0, x2
  ret
end one

export two
  mul x0, x0, x1
  eor x0, x0, x2
  ret
end two
