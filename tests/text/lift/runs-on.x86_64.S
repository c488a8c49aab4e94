// test: x86_64
// Assembly at file scope looks compiled, but its last call may return into the next function.
#define IDENT GCC
    .att_syntax
// opaque: twice: its last call may return into the next function
export twice
    call once
end twice
function once
    inc %eax
    ret
end once
