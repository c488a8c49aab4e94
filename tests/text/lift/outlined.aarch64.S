// test: aarch64
// LLVM's outlined sequences work on their caller's frame, and its return address waits in a scratch register.
// has: function framed
// has: goto OUTLINED_FUNCTION_1
// has: function leaf
export framed
    stp x29, x30, [sp, #-32]!
    bl OUTLINED_FUNCTION_0
    bl use
    b OUTLINED_FUNCTION_1
end framed
export leaf
    mov x9, x30
    bl OUTLINED_FUNCTION_2
    mov x30, x9
    ret
end leaf
function OUTLINED_FUNCTION_0
    str x19, [sp, #16]
    mov x29, sp
    ret
end OUTLINED_FUNCTION_0
function OUTLINED_FUNCTION_2
    add x0, x0, #1
    ret
end OUTLINED_FUNCTION_2
function OUTLINED_FUNCTION_1
    ldr x19, [sp, #16]
    ldp x29, x30, [sp], #32
    ret
end OUTLINED_FUNCTION_1
