// test: aarch64
// gcc's signed tables share a section with data, which keeps its place in the alignment when they go.
#define IDENT GCC
// has: function bounded
// has: to=%base.
// has: add x1, x0, x1, lsl #2
// has: function constant
// has: to=.rodata+1 
// has: data .rodata...align=8 phase=3
// has: bytes 002a000000
export bounded
    cmp w0, #2
    b.ls 1f
.Lbefore:
    ret
1:  adrp x1, .Ltable
    add x1, x1, :lo12:.Ltable
    ldrb w1, [x1, w0, uxtw]
    adr x0, .Lbase
    add x1, x0, w1, sxtb #2
    br x1
.Lbase:
    mov w0, #1
.Lafter:
    ret
end bounded
export constant
    adrp x0, .Lconstant
    add x0, x0, :lo12:.Lconstant
    ret
end constant

    .section .rodata
    .p2align 3
.Ltable:
    .byte (.Lbefore - .Lbase) / 4, 0, (.Lafter - .Lbase) / 4
    .p2align 2
.Lconstant:
    .long 42
