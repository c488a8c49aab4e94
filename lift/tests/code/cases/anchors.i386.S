// Both compilers' ways to find the GOT become one instruction, even with work between the anchor and its sum.
    CLANG
// opaque: .text.other: it uses its own address for more than to find the GOT
// opaque: .text.thunk: it uses its return address
// opaque: sotrim.got.0: it finds the GOT from its own address
// opaque: sotrim.got.1: it finds the GOT from its own address
// has: function by_pop
// has: b800000000 ... to=sotrim.got.0
// has: 31c9
// has: function by_call
// has: b900000000 ... to=sotrim.got.1
FUNCTION by_pop
    call 1f
    .cfi_adjust_cfa_offset 4
1:  pop %eax
    .cfi_adjust_cfa_offset -4
    xor %ecx, %ecx
2:  add $_GLOBAL_OFFSET_TABLE_+(2b-1b), %eax
    mov value@GOTOFF(%eax), %eax
    ret
END by_pop
FUNCTION by_call
    call thunk
    add $_GLOBAL_OFFSET_TABLE_, %ecx
    mov value@GOTOFF(%ecx), %eax
    ret
END by_call

// The assembler leaves no trace of the distance to the constant.
    .section .text.other, "ax"
FUNCTION reads_itself
    call 1f
1:  pop %eax
    mov 3f-1b(%eax), %ecx
2:  add $_GLOBAL_OFFSET_TABLE_+(2b-1b), %eax
3:  ret
END reads_itself

    .section .text.thunk, "ax"
    .type thunk, %function
thunk:
    mov (%esp), %ecx
    ret

    .data
value:
    .long 1
