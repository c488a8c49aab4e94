    GCC
// has: function threaded
// has: cases threaded.1 threaded.2
FUNCTION threaded
    lea .Laddresses(%rip), %rax
    mov (%rax,%rdi,8), %rax
    jmp *%rax
.Lone:
    inc %eax
.Ltwo:
    ret
END threaded

// opaque: formed: the address of a label is taken
FUNCTION formed
    lea 1f(%rip), %rax
1:  ret
END formed

// opaque: listed: the address of a label is taken
FUNCTION listed
    xor %eax, %eax
.Lprobe:
    ret
END listed

// opaque: computed: an indirect jump that no jump table explains
FUNCTION computed
    add %rsi, %rdi
    jmp *%rdi
END computed

// opaque: patched: it is listed for patching
FUNCTION patched
    nop
    ret
END patched

    .section .data.rel.ro, "aw"
.Laddresses:
    .quad .Lone, .Ltwo, .Lprobe
    .section __patchable_function_entries, "aw"
    .quad patched
