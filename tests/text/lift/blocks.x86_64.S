// test: x86_64
// Jumps become edges, padding goes, and a call at the end does not return.
#define IDENT GCC
    .att_syntax
// has: function first
// has: to=first.2 ; je
// has: goto second
// has: to=@abort...; call
// has: function second
// has: to=@puts...; jmp
// has: function _Z6methodv...align=16
// has: function placed align=128
// lacks: nop
// lacks: goto placed
export first
    test %edi, %edi
    je 1f
    jmp second
    .p2align 4
1:  push %rax
    .cfi_adjust_cfa_offset 8
    call abort@PLT
end first
    .p2align 4
function second
    test %esi, %esi
    jne puts@PLT
    ret
end second
    .p2align 4
export _Z6methodv
    call abort@PLT
end _Z6methodv
    .section .text.placed, "ax"
    .p2align 7
export placed
    ret
end placed
