// test: aarch64
// The row is false once the frame pointer is reloaded, and only then.
// has: function undescribed
// has: ; ldp x29
// has: unwind=any...; autiasp
// not run: lost: it returns to itself for ever
export undescribed
    paciasp
    .cfi_negate_ra_state
    stp x29, x30, [sp, #-16]!
    mov x29, sp
    .cfi_def_cfa x29, 16
    .cfi_offset x30, -8
    .cfi_offset x29, -16
    bl use
    ldp x29, x30, [sp], #16
    autiasp
    ret
end undescribed

// has: function large
export large
    mov x12, #0x1010
    sub sp, sp, x12
    .cfi_def_cfa_offset 0x1010
    str x30, [sp]
    .cfi_offset x30, -0x1010
    bl use
    ldr x30, [sp]
    mov x12, #0x1010
    add sp, sp, x12
    .cfi_restore x30
    .cfi_def_cfa_offset 0
    ret
end large

// has: function atomic
// has: glued...; ldxr
// has: glued...; add
export atomic
1:  ldxr w1, [x0]
    add w1, w1, #1
    stxr w2, w1, [x0]
    cbnz w2, 1b
    ret
end atomic

// has: function variable
// has: private-convention...; blr
export variable
    str x30, [sp, #-16]!
    adrp x0, :tlsdesc:counter
    ldr x1, [x0, :tlsdesc_lo12:counter]
    add x0, x0, :tlsdesc_lo12:counter
    .tlsdesccall counter
    blr x1
    mrs x1, tpidr_el0
    ldr x0, [x1, x0]
    ldr x30, [sp], #16
    ret
end variable

// opaque: lost: a return or tail call that is not proved to go back to the caller
export lost
    bl use
    ret
end lost

    .section .tdata, "awT"
    .p2align 3
counter:
    .quad 42
