// test: x86_64 unchanged
// Another module may define exported data, so its slot stays.

export api
  mov rax, [rip + value@GOTPCREL]
  ret
end api

.data
  .globl value
  .type value, %object
value:
  .quad 1
