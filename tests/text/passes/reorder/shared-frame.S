// test: x86_64 stress unchanged
// Another thread may know these slots, so the store that publishes the other stays last.

export one
  mov dword ptr [rsp + 8], 42
  mov dword ptr [rsp + 16], 1
  jmp outside@PLT
end one

export two
  mov dword ptr [rsp + 8], 42
  mov dword ptr [rsp + 16], 2
  jmp outside@PLT
end two
