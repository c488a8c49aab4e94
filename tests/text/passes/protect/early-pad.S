// test: x86_64 passes=unreachable
// C's personality routine gets a landing pad after the call, wherever the real one is.
// not run: api.1: the driver throws no exception

export api
  .cfi_personality 0x9b, routine
  .cfi_lsda 0x1b, table
  save rbx
  jmp 2f
1:
  mov rdi, rax
  call _Unwind_Resume@PLT
2:
  call outside@PLT
3:
  restore rbx
  ret
end api

.section .gcc_except_table, "a"
table:
  .byte 0xff, 0xff, 1, 4
  .uleb128 2b - api, 3b - 2b, 1b - api, 0
.data
routine: .quad __gcc_personality_v0
