// x86-64's and i386's forms of the macros that start.inc lists.
#if X86_64
#define R0 rax
#define R1 rcx
#define R2 rdx
#define S0 r12
#define S1 r13
#define SP rsp
#define SCRATCH r11
#define GOT_REGISTER rbx
#define WORD_SIZE 8
#else
#define R0 eax
#define R1 ecx
#define R2 edx
#define S0 esi
#define S1 edi
#define SP esp
#define GOT_REGISTER ebx
#define WORD_SIZE 4
#endif

.intel_syntax noprefix

// `push` and `pop` of a saved register, with their unwind rules.
.macro save register
  push \register
  .cfi_adjust_cfa_offset WORD_SIZE
  .cfi_rel_offset \register, 0
.endm
.macro restore register
  pop \register
  .cfi_adjust_cfa_offset -WORD_SIZE
.endm

#if X86_64
// Compilers set a register through its low half.
.macro SET r, n
  .ifc \r, rax
  mov eax, \n
  .else
  .ifc \r, rcx
  mov ecx, \n
  .else
  .ifc \r, rdx
  mov edx, \n
  .else
  mov \r\()d, \n
  .endif
  .endif
  .endif
.endm
.macro ADDRESS r, label
  lea \r, [rip + \label]
.endm
.macro ADDRESS_FROM_GOT r, symbol
  mov \r, [rip + \symbol@GOTPCREL]
.endm
.macro CALL_IMPORT name
  call \name@PLT
.endm
#else
// Puts the address of the GOT in a register, as clang does.
.macro find_got r
  call .Lhere\@
  .cfi_adjust_cfa_offset 4
.Lhere\@:
  pop \r
  .cfi_adjust_cfa_offset -4
  .att_syntax
.Lsum\@:
  addl $_GLOBAL_OFFSET_TABLE_ + (.Lsum\@ - .Lhere\@), %\r
  .intel_syntax noprefix
.endm
.macro SET r, n
  mov \r, \n
.endm
.macro ADDRESS r, label
  find_got \r
  lea \r, [\r + \label@GOTOFF]
.endm
.macro ADDRESS_FROM_GOT r, symbol
  find_got \r
  mov \r, [\r + \symbol@GOT]
.endm
.macro CALL_IMPORT name
  find_got ebx
  call \name@PLT
.endm
#endif

.macro COPY r, s
  mov \r, \s
.endm
.macro ADDI r, n
  lea \r, [\r + \n]
.endm
.macro ADD r, s
  lea \r, [\r + \s]
.endm
.macro LOAD r, base, index
  mov \r, [\base + WORD_SIZE * \index]
.endm
.macro STORE r, base, index
  mov [\base + WORD_SIZE * \index], \r
.endm
.macro LOAD_BYTE r, base, index
  movzx \r, byte ptr [\base + \index]
.endm
.macro IF_EQUAL r, n, label
  cmp \r, \n
  je \label
.endm
.macro IF_DIFFERENT r, n, label
  cmp \r, \n
  jne \label
.endm
.macro IF_ODD r, label
  test \r, 1
  jne \label
.endm
.macro IF_EVEN r, label
  test \r, 1
  je \label
.endm
.macro JUMP label
  jmp \label
.endm
.macro JUMP_AT r
  jmp \r
.endm
.macro CALL label
  call \label
.endm
.macro CALL_AT r
  call \r
.endm
.macro PROLOGUE
  save GOT_REGISTER
  save S0
  save S1
.endm
.macro EPILOGUE
  .cfi_remember_state
  restore S1
  restore S0
  restore GOT_REGISTER
  ret
  .cfi_restore_state
.endm
.macro GROW_FRAME
  sub SP, 16
  .cfi_adjust_cfa_offset 16
.endm
.macro RETURN
  ret
.endm
.macro TRAP
  ud2
.endm
.macro BARRIER
  int3
.endm
