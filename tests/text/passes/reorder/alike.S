// test: aarch64 stress
// Independent instructions take one order.

export one
  mov x1, #1
  mov x2, #2
  b outside
end one

export two
  mov x2, #2
  mov x1, #1
  b outside
end two
