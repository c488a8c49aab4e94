// test: i386 ignore=ebx
// The address of the GOT is not loaded for a call that is bound here.
// unless IMPORT: the PLT needs it.
// unless POINTER: a pointer may lead to the PLT.
// unless DATA: the function reaches a variable through it.
// unless HANDWRITTEN: what no compiler wrote stays as it is.

export api
  PROLOGUE
  find_got ebx
#if IMPORT
  call outside@PLT
#elif POINTER
  call eax
#else
  call local@PLT
#endif
#if DATA
  add eax, [ebx + value@GOTOFF]
#endif
  EPILOGUE
end api

export local
  add eax, 1
  ret
end local

#if DATA
  .data
value:
  .long 42
#endif
