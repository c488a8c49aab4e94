// test: aarch64 stress unchanged
// A prefix stays with its instruction, and a no-op between its neighbours.
.arch armv8.2-a+sve

.irp number, 1, 2
export f\number
  movprfx z0, z\number
  fdiv z0.s, p0/m, z0.s, z4.s
  ldr x3, [x0]
  nop
  madd x0, x1, x2, x3
  ret
end f\number
.endr
