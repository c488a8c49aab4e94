// test: x86_64 stress unchanged
// Probes of the stack stay as they are, flags may be a result, and a jump through a register was asked for.

export probes
  push rax
  .cfi_adjust_cfa_offset 8
  pop rax
  .cfi_adjust_cfa_offset -8
  sub rsp, 4096
  .cfi_adjust_cfa_offset 4096
  mov qword ptr [rsp], 0
  add rsp, 4096
  .cfi_adjust_cfa_offset -4096
  ret
end probes

export carries
  add rax, 1
  ret
end carries

export jumps
  mov r11, [rdi]
  jmp r11
end jumps
