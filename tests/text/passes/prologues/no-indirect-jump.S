// test: x86_64 stress
// An object with no indirect branch may have been built with retpolines, so these local functions call their prologue.

.irp name, one, two
function \name
  save r14
  save rbx
  call \name\()_outside@PLT
  ud2
end \name
.endr

export api
  test edi, edi
  je one
  js two
  ret
end api
