// test: arm numbers=2 ignore=r1
// Every way to jump through a table becomes the same one. Data that control runs into keeps its section opaque.
#define IDENT GCC
// opaque: .text.spelled: data among the instructions
// has: function bytes
// has: tbb [pc, r0]
// has: function words
// has: tbb [pc, r1]
// has: function apart
// has: tbb [pc, r0]
// lacks: bx r1
export bytes
    tbb [pc, r0]
0:  .byte (1f - 0b) / 2, (2f - 0b) / 2, (1f - 0b) / 2
    .p2align 1
1:  movs r0, #1
2:  bx lr
end bytes
export words
    b 2f
1:  movs r0, #2
    bx lr
2:  adr r1, 0f
    ldr r0, [r1, r0, lsl #2]
    add r1, r1, r0
    bx r1
    .p2align 2
0:  .word 1b + 1 - 0b, 3f + 1 - 0b
3:  movs r0, #1
    bx lr
end words
export apart
    adr r1, 3f
    tbh [r1, r0, lsl #1]
0:  .p2align 2
3:  .short (1f - 0b) / 2, (2f - 0b) / 2
1:  movs r0, #1
2:  bx lr
end apart

    .section .text.spelled, "ax"
export spelled
    movs r0, #1
    .short 0x3001
    bx lr
end spelled
