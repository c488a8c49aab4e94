// test: aarch64 passes=branches,layout
// Once the jump is gone a load meets a multiply-accumulate, and a no-op parts them. The input's own pair stays.

export parted
  ldr x3, [x0]
  b 1f
1:
  madd x0, x1, x2, x3
  ret
end parted

export unminded
  ldr x3, [x0]
  madd x0, x1, x2, x3
  ret
end unminded
