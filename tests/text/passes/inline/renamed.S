// test: x86_64 passes=rename,inline stress
// A routine that branches, and has a value in another register than the input had, stays a routine.
// has: function sotrim.outlined
// has: je
// lacks: to=tiny

.macro choose register
  test BYTE PTR [rdx], 8
  je 1f
  mov \register, [rdx + 8]
1:
  mov [rsi], \register
.endm

function tiny
  inc eax
  ret
end tiny

export one
  PROLOGUE
  call tiny
  choose r8
  mov r8d, 1
  mov r9d, 2
  EPILOGUE
end one

export two
  PROLOGUE
  choose r9
  mov r9d, 3
  mov r8d, 4
  EPILOGUE
end two
