// test: x86_64
#define IDENT GCC
    .att_syntax
// has: actions a0 personality=@__gxx_personality_v0 catch(1,@_ZTIi) cleanup
// has: function tries
// has: to=@guarded...actions=a0 pad=tries.2
// has: to=@never_throws unlisted=
export tries
    .cfi_personality 0x9b, DW.ref.__gxx_personality_v0
    .cfi_lsda 0x1b, .Ltable
    push %rax
    .cfi_def_cfa_offset 16
.Lstart:
    call guarded@PLT
.Lstop:
    call never_throws@PLT
.Lout:
    pop %rcx
    .cfi_def_cfa_offset 8
    ret
.Lpad:
    .cfi_def_cfa_offset 16
    jmp .Lout
end tries

// opaque: foreign: an unknown personality routine
export foreign
    .cfi_personality 0x9b, DW.ref.other
    ret
end foreign

// opaque: trampoline: unwind data that cannot be moved
export trampoline
    .cfi_signal_frame
    ret
end trampoline

// opaque: by_address: unwind data that cannot be moved
export by_address
    // The CFA is an expression of the PC.
    .cfi_escape 0x0f, 2, 0x80, 0
    ret
end by_address

    .section .gcc_except_table, "a"
.Ltable:
    .byte 0xff, 0x9b
    .uleb128 .Ltypes - 1f
1:  .byte 1
    .uleb128 3f - 2f
2:  .uleb128 .Lstart - tries, .Lstop - .Lstart, .Lpad - tries, 3
3:  .byte 0, 0, 1, 0x7d
    .p2align 2
    .long DW.ref._ZTIi - .
.Ltypes:

    .section .data.rel.local, "aw"
DW.ref.__gxx_personality_v0:
    .quad __gxx_personality_v0
DW.ref.other:
    .quad other
DW.ref._ZTIi:
    .quad _ZTIi
