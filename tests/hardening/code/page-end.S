// The sequence of Cortex-A53 erratum 843419: an `adrp` at the end of a page, a load, and a load that uses the page.

.text
.balign 4096
.globl at_page_end
.type at_page_end, %function
at_page_end:
  b 1f
  .space 4096 - 12
1:
  adrp x0, variable
  ldr x1, [x1]
  ldr x0, [x0, :lo12:variable]
  ret
.size at_page_end, . - at_page_end

.data
.balign 8
variable: .quad 1

.section .note.GNU-stack, "", %progbits
