// test: i386 passes=tables
// The second table's index is still needed, and no other register is dead.
.att_syntax
.macro cases name, first:vararg
.L\name\()_one:
  \first
.L\name\()_two:
  xor %ecx, %ecx
  cmp %eax, %ecx
  ret
end \name
  .section .rodata.\name, "a"
.L\name:
  .rept 4
  .long .L\name\()_one@GOTOFF, .L\name\()_two@GOTOFF
  .endr
  .text
.endm

export narrowed
  mov .Lnarrowed@GOTOFF(%edx,%ecx,4), %ecx
  add %edx, %ecx
  jmp *%ecx
cases narrowed, inc %eax

export crowded
  add .Lcrowded@GOTOFF(%ecx,%eax,4), %ecx
  jmp *%ecx
cases crowded, inc %eax
