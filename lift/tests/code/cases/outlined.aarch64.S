// LLVM's outlined sequences work on their caller's frame, and its return address waits in a scratch register.
    CLANG
// has: function framed
// has: goto OUTLINED_FUNCTION_1
// has: function leaf
FUNCTION framed
    stp x29, x30, [sp, #-32]!
    bl OUTLINED_FUNCTION_0
    bl use
    b OUTLINED_FUNCTION_1
END framed
FUNCTION leaf
    mov x9, x30
    bl OUTLINED_FUNCTION_2
    mov x30, x9
    ret
END leaf
LOCAL OUTLINED_FUNCTION_0
    str x19, [sp, #16]
    mov x29, sp
    ret
END OUTLINED_FUNCTION_0
LOCAL OUTLINED_FUNCTION_2
    add x0, x0, #1
    ret
END OUTLINED_FUNCTION_2
LOCAL OUTLINED_FUNCTION_1
    ldr x19, [sp, #16]
    ldp x29, x30, [sp], #32
    ret
END OUTLINED_FUNCTION_1
