// test: x86_64 passes=unreachable,constants,branches unchanged resume
// A handler may step over the trap, with any register changed, so the code after it can run and the test stays.

export api
  mov eax, 1
  test edi, edi
  je 1f
  ud2
1:
  test eax, eax
  je 2f
  ret
2:
  mov eax, 2
  ret
end api
