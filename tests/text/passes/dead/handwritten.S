// test: x86_64 unchanged
// What no compiler wrote stays as it is.

export api
  mov eax, 1
  mov eax, 2
  ret
end api
.ident "by hand"
