// Steps from a frame to its caller's by .ARM.exidx.
#pragma once

#include "frame.h"

namespace {

// The exception table follows the personality routine's address and the unwind instructions.
const uint8_t *arm_exception_table(const uint32_t *entry) { return (const uint8_t *)(entry + 2 + (entry[1] >> 24)); }

class ArmStep {
  enum : uint32_t { CANNOT_UNWIND = 1, IS_COMPACT = 0x80000000 };
  enum { SP = 13, LR, PC, FINISH = 0xb0 };

  // The instructions are bytes of these words, the most significant first.
  const uint32_t *words;
  unsigned next, end;
  bool has_popped_pc = false;

  static uintptr_t target(const uint32_t *field) { return (uintptr_t)field + ((int32_t)(*field << 1) >> 1); }

  uint8_t byte() { return next < end ? ((const uint8_t *)words)[next++ ^ 3] : FINISH; }

  void pop(Registers &state, unsigned mask) {
    const uintptr_t *stack = (const uintptr_t *)state.sp();
    for (unsigned number = 0; number <= PC; number++)
      if (mask >> number & 1)
        state.general[number] = *stack++;
    if (!(mask >> SP & 1))
      state.sp() = (uintptr_t)stack;
    has_popped_pc |= mask >> PC;
  }

  static void pop_floats(Registers &state, unsigned first, unsigned last) {
    for (unsigned number = first; number <= last; number++, state.sp() += 8)
      if (number - 8 < 8)
        memcpy(&state.floats[number - 8], (const void *)state.sp(), 8);
  }

  bool run(Registers &state) {
    for (uint8_t code; (code = byte()) != FINISH;) {
      if (code < 0x80) {
        state.sp() += ((code & 0x3f) + 1) * (code & 0x40 ? -4 : 4);
      } else if (code < 0x90) {
        unsigned mask = (code & 15) << 12 | byte() << 4;
        if (!mask)
          return false;
        pop(state, mask);
      } else if (code < 0xa0) {
        state.sp() = state.general[code & 15];
      } else if (code < 0xb0) {
        pop(state, ((2 << (code & 7)) - 1) << 4 | (code & 8 ? 1 << LR : 0));
      } else if (code == 0xb1) {
        pop(state, byte() & 15);
      } else if (code == 0xb2) {
        uintptr_t count = 0;
        for (unsigned shift = 0, part = 0x80; part & 0x80 && shift < 32; shift += 7)
          part = byte(), count |= (part & 0x7f) << shift;
        state.sp() += 0x204 + 4 * count;
      } else if (code == 0xc8 || code == 0xc9) {
        unsigned range = byte(), first = (range >> 4) + (code == 0xc8 ? 16 : 0);
        pop_floats(state, first, first + (range & 15));
      } else if ((code & 0xf8) == 0xd0) {
        pop_floats(state, 8, 8 + (code & 7));
      } else {
        // The rest are for CPUs that Android has never run on.
        return false;
      }
    }
    state.pc = state.general[has_popped_pc ? PC : LR];
    return true;
  }

public:
  // `index` is the .ARM.exidx of the frame's file.
  bool step(const uint32_t *index, uintptr_t bytes, const Registers &frame, FrameFacts &facts, Registers &caller) {
    uintptr_t low = 0, high = bytes / 8;
    while (low < high) {
      uintptr_t middle = (low + high) / 2;
      if (target(index + 2 * middle) <= frame.call())
        low = middle + 1;
      else
        high = middle;
    }
    words = index + 2 * low - 1;
    if (!low || *words == CANNOT_UNWIND)
      return false;
    facts.function = target(words - 1);
    if (!(*words & IS_COMPACT))
      words = (const uint32_t *)target(words);
    if (!(*words & IS_COMPACT)) {
      facts.exception_table = arm_exception_table(words++);
      next = 1, end = 4 + 4 * (*words >> 24);
    } else if (*words >> 24 & 15) {
      next = 2, end = 4 + 4 * (*words >> 16 & 0xff);
    } else {
      next = 1, end = 4;
    }
    caller = frame;
    return run(caller);
  }
};

} // namespace
