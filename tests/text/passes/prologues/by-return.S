// test: x86_64 stress
// Exported functions call their shared prologue.

export one
  save r15
  save r14
  save rbx
  call one_outside@PLT
  ud2
end one

export two
  save r15
  save r14
  save rbx
  call two_outside@PLT
  ud2
end two

export returns
  ret
end returns
