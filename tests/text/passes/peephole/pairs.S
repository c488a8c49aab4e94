// test: aarch64
// Neighbouring stack slots are paired. Other memory may be volatile.

export api
  ldr x2, [sp]
  ldr x3, [sp, #8]
  ldr x4, [x0]
  ldr x5, [x0, #8]
  ret
end api
