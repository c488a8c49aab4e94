// test: arm
// An IT block is one instruction, unless it holds a return or moves the stack pointer. Then a branch skips it, along
// with the blocks after it that have the same condition.
// has: function choose
// has: ite eq; moveq r0, #1; movne r0, #2
// has: function leave
// has: beq
// has: pop.w {r4, lr}
// has: to=@away
// lacks: it ne
export choose
    cmp r0, r1
    ite eq
    moveq r0, #1
    movne r0, #2
    bx lr
end choose
export leave
    .save {r4, lr}
    push {r4, lr}
    cmp r0, #0
    itt ne
    movne r0, r1
    popne {r4, lr}
    it ne
    bne away
    bl away
    pop {r4, pc}
end leave
