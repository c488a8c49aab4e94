// test: x86_64 passes=fold,tails stress icf=all unchanged
// A debugger knows a hook by its address, and a tracer a probe. So what leads to them differs too.

.irp name, one, two
function hook_\name
  ret
end hook_\name

export \name
  test edi, edi
  je hook_\name
  nop
  ret
end \name
.endr
