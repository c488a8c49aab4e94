// Assembly at file scope looks compiled, but its last call may return into the next function.
    GCC
// opaque: twice: its last call may return into the next function
FUNCTION twice
    call once
END twice
LOCAL once
    inc %eax
    ret
END once
