// test: aarch64 numbers=2 ignore=x0,x9,x11
// The index is checked against more than the table holds, so the bytes after it must stay.
// has: function loose
// has: bytes 00010100
export loose
    and w8, w0, #3
    adrp x9, .Ltable
    add x9, x9, :lo12:.Ltable
    adr x10, .Lone
    ldrb w11, [x9, x8]
    add x10, x10, x11, lsl #2
    br x10
.Lone:
    adrp x0, .Lconstant
.Ltwo:
    ret
end loose

    .section .rodata
.Ltable:
    .byte 0, (.Ltwo - .Lone) / 4
.Lconstant:
    .byte 1, 0
