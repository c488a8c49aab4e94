// test: i386
// Both compilers' ways to find the GOT become one instruction, even with work between the anchor and its sum.
    .att_syntax
// opaque: .text.other: it uses its own address for more than to find the GOT
// opaque: .text.thunk: it uses its return address
// has: function by_pop
// has: b800000000 ... to=sotrim.got.0
// has: 31c9
// has: function by_call
// has: b900000000 ... to=sotrim.got.1
export by_pop
    call 1f
    .cfi_adjust_cfa_offset 4
1:  pop %eax
    .cfi_adjust_cfa_offset -4
    xor %ecx, %ecx
2:  add $_GLOBAL_OFFSET_TABLE_+(2b-1b), %eax
    mov value@GOTOFF(%eax), %eax
    ret
end by_pop
export by_call
    call thunk
    add $_GLOBAL_OFFSET_TABLE_, %ecx
    mov value@GOTOFF(%ecx), %eax
    ret
end by_call

// The assembler leaves no trace of the distance to the constant.
    .section .text.other, "ax"
export reads_itself
    call 1f
1:  pop %eax
    mov 3f-1b(%eax), %ecx
2:  add $_GLOBAL_OFFSET_TABLE_+(2b-1b), %eax
3:  ret
end reads_itself

    .section .text.thunk, "ax"
    .type thunk, %function
thunk:
    mov (%esp), %ecx
    ret

    .data
value:
    .long 1
