// On ARM, with either unwinder, a cleanup ends here. The unwinder must get the registers of the cleanup's own frame.

.syntax unified
.thumb

begin __cxa_end_cleanup
  push {r4, lr}
  bl __sotrim_cleanup_ended
  pop {r4, lr}
  b _Unwind_Resume
finish __cxa_end_cleanup
