// test: x86_64 stress unchanged
// A function that saves a register which the ABI lets it change promises its caller the scratch register too.

.irp name, one, two
export \name
  save rbx
  save rdx
  mov ebx, [rip + \name\()_value]
  restore rdx
  restore rbx
  ret
end \name
.data
\name\()_value: .long 1
.text
.endr

export returns
  ret
end returns
