; What atexit and pthread_atfork register belongs to this handle, and is run or dropped when the library is unloaded.
@__dso_handle = hidden global ptr null
@llvm.global_dtors = appending global [1 x {i32, ptr, ptr}] [{i32, ptr, ptr} {i32 65535, ptr @finalize, ptr null}]

declare void @__cxa_finalize(ptr)

define internal void @finalize() #0 {
  tail call void @__cxa_finalize(ptr @__dso_handle)
  ret void
}
