// test: x86_64
// has: function head
// has: goto tail
// has: function tail
// has: private-convention...handwritten ; ret
#define IDENT
    .att_syntax
    .globl head
    .type head, @function
head:
    inc %edi
    .size head, . - head
    .type tail, @function
tail:
    mov %edi, %eax
    ret
    .size tail, . - tail

// opaque: text: it uses its return address
    .section .text.where, "ax"
    .type text, @function
text:
    mov (%rsp), %rax
    ret
    .size text, . - text

// opaque: asks: it calls code that may not return in the usual way
    .section .text.asks, "ax"
    .type asks, @function
asks:
    call text
    ret
    .size asks, . - asks

// opaque: hides: bytes that control does not reach
    .section .text.hides, "ax"
    .type hides, @function
hides:
    ret
    .byte 0x01, 0xf8
    .size hides, . - hides

// opaque: reads: its bytes are read as data
    .section .text.reads, "ax"
    .type reads, @function
reads:
    mov 1f(%rip), %eax
1:  ret
    .size reads, . - reads

// opaque: .init: its section keeps its name and its layout
// has: to=call(head-4)
    .section .init, "ax"
    call head

// opaque: .text.tagged: it is laid out for control-flow integrity
    .section .text.tagged, "ax"
    .type __cfi_tagged, @function
__cfi_tagged:
    mov $0x50794, %eax
    .size __cfi_tagged, . - __cfi_tagged
    .type tagged, @function
tagged:
    ret
    .size tagged, . - tagged
