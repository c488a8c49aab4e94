// test: x86_64
// An object that does not name its compiler, but has one of gcc's clones.
// has: function helper.isra.0
// lacks: handwritten
#define IDENT
    .att_syntax
export helper.isra.0
    ret
end helper.isra.0
