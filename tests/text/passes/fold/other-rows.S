// test: x86_64 icf=all unchanged
// Equal instructions with different unwind rows stay apart.

export one
  save rbx
  call outside@PLT
  restore rbx
  ret
end one

  .globl two
  .type two, %function
two:
  push rbx
  call outside@PLT
  pop rbx
  ret
  .size two, . - two
