// test: aarch64 stress unchanged
// Accesses through pointers keep their order, loads included.

export one
  ldr x2, [x0]
  ldr x3, [x1]
  b outside
end one

export two
  ldr x3, [x1]
  ldr x2, [x0]
  b outside
end two
