// test: x86_64
#define IDENT GCC
    .att_syntax
// opaque: faults: it is compiled with -fnon-call-exceptions
export faults
    .cfi_personality 0x9b, DW.ref.__gxx_personality_v0
    .cfi_lsda 0x1b, .Ltable
    mov (%rdi), %eax
.Lstop:
    ret
.Lpad:
    ud2
end faults

    .section .gcc_except_table, "a"
.Ltable:
    .byte 0xff, 0xff, 1, 4
    .uleb128 0, .Lstop - faults, .Lpad - faults, 0

    .section .data.rel.local, "aw"
DW.ref.__gxx_personality_v0:
    .quad __gxx_personality_v0
