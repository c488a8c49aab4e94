// One frame of a stack, as the unwinder for Android sees it.
#pragma once

#include "reader.h"

namespace {

// runtime/unwind/ fills and loads this.
struct Registers {
  // d8 to d15, on both kinds of ARM.
  uint64_t floats[8];
  // Where the frame's call returns to.
  uintptr_t pc;
  // By DWARF's numbers.
  uintptr_t general[32];

  uintptr_t &sp() { return general[is_machine(EM_AARCH64) ? 31 : is_machine(EM_ARM) ? 13 : is_machine(EM_386) ? 4 : 7]; }
  // The lowest bit tells Thumb code.
  uintptr_t call() const { return (is_machine(EM_ARM) ? pc & ~1 : pc) - 1; }
};

// What the unwind table says of the function that a frame is in.
struct FrameFacts {
  uintptr_t function;
  const uint8_t *exception_table;
  // The bytes of arguments that the call has on the stack, and a landing pad does not expect there.
  uintptr_t arguments;
};

} // namespace
