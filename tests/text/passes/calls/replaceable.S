// test: x86_64 unchanged
// Nothing is known of an import, nor of a function that ends by jumping to one.

function relay
  jmp outside@PLT
end relay

export api
  save rbx
  call relay
  call rax
  restore rbx
  ret
end api
