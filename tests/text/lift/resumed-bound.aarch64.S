// test: aarch64 numbers=3 resume ignore=x9,x11
// A trap that is stepped over leads to the table with any index, so the comparison before it is no bound.
// has: table0 ...run.3 run.4 run.5
export run
    cmp w0, #1
    b.ls 1f
    brk #1
1:  mov w8, w0
    adrp x9, .Ltable
    add x9, x9, :lo12:.Ltable
    adr x10, .Lzero
    ldrb w11, [x9, x8]
    add x10, x10, x11, lsl #2
    br x10
.Lzero:
    ret
.Lone:
    b puts
.Ltwo:
    b putchar
end run
    .section .rodata
.Ltable:
    .byte 0, (.Lone - .Lzero) / 4, (.Ltwo - .Lzero) / 4
