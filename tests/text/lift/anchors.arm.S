// test: arm
// A distance may be spilled before its anchor adds the PC. One that no anchor takes keeps its section opaque.
// not run: stray: it returns a distance, which depends on the layout
#define IDENT GCC
// opaque: .text.stray: unknown instruction at offset 0x0
// has: function spilled
// has: to=.rodata+4
// has: movw r2, #0x5678; movt r2, #0x1234
// has: vldr d0...=0x3ff8000000000000
// lacks: str r1
export spilled
    sub sp, #8
    ldr r1, 2f
    str r1, [sp, #4]
    movs r1, #0
    cbz r0, 1f
    movs r1, #1
1:  ldr r0, [sp, #4]
.Lanchor:
    add r0, pc
    ldr r2, 3f
    vldr d0, 4f
    add sp, #8
    bx lr
    .p2align 2
2:  .word .Lsecond - (.Lanchor + 4)
3:  .word 0x12345678
4:  .double 1.5
end spilled

    .section .text.stray, "ax"
export stray
    ldr r0, 1f
    bx lr
    .p2align 2
1:  .word .Lsecond - .
end stray

    .section .rodata
    .word 1
.Lsecond:
    .word 2
