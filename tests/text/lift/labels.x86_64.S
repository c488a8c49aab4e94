// test: x86_64 numbers=2
// not run: computed: the sum of two numbers is no address
#define IDENT GCC
    .att_syntax
// has: function threaded
// has: cases threaded.1 threaded.2
export threaded
    lea .Laddresses(%rip), %rax
    mov (%rax,%rdi,8), %rax
    jmp *%rax
.Lone:
    mov $1, %eax
.Ltwo:
    ret
end threaded

// opaque: formed: the address of a label is taken
export formed
    lea 1f(%rip), %rax
1:  ret
end formed

// opaque: listed: the address of a label is taken
export listed
    xor %eax, %eax
.Lprobe:
    ret
end listed

// opaque: computed: an indirect jump that no jump table explains
export computed
    add %rsi, %rdi
    jmp *%rdi
end computed

// opaque: patched: it is listed for patching
export patched
    nop
    ret
end patched

    .section .data.rel.ro, "aw"
.Laddresses:
    .quad .Lone, .Ltwo, .Lprobe
    .section __patchable_function_entries, "aw"
    .quad patched
