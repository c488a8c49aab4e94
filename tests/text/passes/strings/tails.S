// test: x86_64
// A string goes inside one that it ends, but not inside one that it only starts.

export api
  lea rax, [rip + .Llong]
  lea rdx, [rip + .Lend]
  lea rcx, [rip + .Lstart]
  ret
end api

.section .rodata.str1.1, "aMS", @progbits, 1
.Llong:
  .asciz "header"
.Lend:
  .asciz "der"
.Lstart:
  .asciz "head"
