// test: i386 stress unchanged
// Allocations of a page stay apart, so that each is probed before the next.
.att_syntax

export probes
  sub $4096, %esp; .cfi_adjust_cfa_offset 4096
  sub $4096, %esp; .cfi_adjust_cfa_offset 4096
  add $8192, %esp; .cfi_adjust_cfa_offset -8192
  ret
end probes
