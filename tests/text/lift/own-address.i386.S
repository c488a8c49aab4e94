// test: i386
// Inline assembly may keep its own address, besides finding the GOT from it.
#define IDENT GCC
    .att_syntax
// opaque: .text: it uses its own address for more than to find the GOT
export here
    call 1f
    .cfi_adjust_cfa_offset 4
1:  pop %ecx
    .cfi_adjust_cfa_offset -4
    mov %ecx, %eax
2:  add $_GLOBAL_OFFSET_TABLE_+(2b-1b), %ecx
    ret
end here
