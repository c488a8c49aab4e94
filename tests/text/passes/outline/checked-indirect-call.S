// test: aarch64 stress
// Where branch targets are checked, a function accepts `blr x8` but not `br x8`, so the call stays behind.

export one
  bti c
  open_frame
  ldr x8, [x0]
  blr x8
  close_frame
  ret
end one

export two
  bti c
  open_frame
  ldr x8, [x0]
  blr x8
  close_frame
  ret
end two

.section .note.gnu.property, "a"
  .p2align 3
  .long 4, 16, 5
  .asciz "GNU"
  .long 0xc0000000, 4, 1, 0
