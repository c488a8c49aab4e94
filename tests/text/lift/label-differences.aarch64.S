// test: aarch64
// An array of the program's own looks like a jump table, but it and its base may have other uses.
// opaque: by_distance: an indirect jump that no jump table explains
export by_distance
    adrp x9, .Ldistances
    add x9, x9, :lo12:.Ldistances
    adrp x10, .Lone
    add x10, x10, :lo12:.Lone
    str x10, [x1]
    ldrsw x11, [x9, x0, lsl #2]
    add x11, x10, x11
    br x11
.Lone:
    mov w0, #1
.Ltwo:
    ret
end by_distance

    .section .rodata
.Ldistances:
    .long 0, .Ltwo - .Lone
