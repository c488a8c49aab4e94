// test: i386
// Once the load is gone, the callee saves an older constant where it saved the address of the GOT. The check of meaning
// must accept that.

export api
  PROLOGUE
  mov ebx, 6
  add eax, ebx
  find_got ebx
  call local
  EPILOGUE
end api

function local
  PROLOGUE
  add eax, 1
  EPILOGUE
end local
