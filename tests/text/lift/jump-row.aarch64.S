// test: aarch64
// Neighbouring jumps whose addresses are seen may be checked by their distance. One alone is an ordinary function.
// opaque: one: it is one of a row of jumps, whose addresses may be checked
// has: function alone
export one
    b puts
end one
export two
    b putchar
end two
    .section .text.alone, "ax"
export alone
    b puts
end alone
