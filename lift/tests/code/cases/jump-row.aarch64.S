// Neighbouring jumps whose addresses are seen may be checked by their distance. One alone is an ordinary function.
    CLANG
// opaque: one: it is one of a row of jumps, whose addresses may be checked
// has: function alone
FUNCTION one
    b puts
END one
FUNCTION two
    b putchar
END two
    .section .text.alone, "ax"
FUNCTION alone
    b puts
END alone
