// test: x86_64 keep=api unchanged
// A function that the user names stays as it is.

export api
  mov eax, 1
  mov eax, 2
  ret
end api
