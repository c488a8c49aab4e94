// test: aarch64 stress
// Local functions jump to their shared prologue, with the address of their body.

function one
  open_frame
  mov x29, sp
  .cfi_def_cfa x29, 16
  bl one_outside
  brk #1
end one

function two
  open_frame
  mov x29, sp
  .cfi_def_cfa x29, 16
  bl two_outside
  brk #1
end two

export api
  cbz x0, one
  b two
end api
