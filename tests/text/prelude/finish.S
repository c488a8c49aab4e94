// Comes after every assembly input, and names its compiler.
#ifndef IDENT
#define IDENT CLANG
#endif
IDENT
