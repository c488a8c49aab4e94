// Android gives an app no unwinder before level 30, so each library has this one.
#pragma once

#include <link.h>

#include "arm_frames.h"
#include "dwarf_frames.h"
#include "landing.h"

extern "C" [[noreturn]] void __sotrim_load_registers(const Registers *);

namespace {

// The unwind table for one address.
struct UnwindIndex {
  uintptr_t address;
  const uint8_t *start;
  uintptr_t bytes;
  bool is_own;

  static int visit(dl_phdr_info *file, size_t, void *wanted) {
    UnwindIndex found{((UnwindIndex *)wanted)->address};
    bool holds_address = false;
    for (unsigned number = 0; number < file->dlpi_phnum; number++) {
      const ElfW(Phdr) &segment = file->dlpi_phdr[number];
      uintptr_t start = file->dlpi_addr + segment.p_vaddr;
      if (segment.p_type == PT_LOAD) {
        holds_address |= found.address - start < segment.p_memsz;
        found.is_own |= (uintptr_t)&visit - start < segment.p_memsz;
      } else if (segment.p_type == (is_machine(EM_ARM) ? PT_ARM_EXIDX : PT_GNU_EH_FRAME)) {
        found.start = (const uint8_t *)start, found.bytes = segment.p_memsz;
      }
    }
    if (holds_address)
      *(UnwindIndex *)wanted = found;
    return holds_address;
  }
};

// Fails at the end of the stack, and at a frame that it cannot read.
bool step(const Registers &frame, FrameFacts &facts, Registers &caller, bool &is_own) {
  UnwindIndex index{frame.call()};
  dl_iterate_phdr(UnwindIndex::visit, &index);
  is_own = index.is_own;
  if (!index.start)
    return false;
  if (is_machine(EM_ARM))
    return ArmStep().step((const uint32_t *)index.start, index.bytes, frame, facts, caller);
  return DwarfStep().step(index.start, frame, facts, caller);
}

enum class Walk { SEARCH, UNWIND, UNWIND_PAST_FIRST };

// A search returns whether it found a handler. Unwinding returns only if it fails.
bool walk(_Unwind_Exception *exception, Registers frame, Walk purpose) {
  for (bool is_first = true;; is_first = false) {
    FrameFacts facts = {};
    Registers caller;
    bool is_own;
    // A frame that leads to itself would be walked for ever.
    if (!step(frame, facts, caller, is_own) || (caller.pc == frame.pc && caller.sp() == frame.sp()))
      return false;
    Verdict verdict{Verdict::PASS};
    if (facts.exception_table && !(is_first && purpose == Walk::UNWIND_PAST_FIRST))
      verdict = ExceptionTable(facts.exception_table, facts.function).judge(frame.call(), Thrown::of(exception), false);
    // The landing pads of another file would hand the exception to an unwinder that does not know it.
    if (verdict.kind == Verdict::TERMINATE || (verdict.kind != Verdict::PASS && !is_own))
      return false;
    if (purpose == Walk::SEARCH && verdict.kind == Verdict::HANDLE)
      return true;
    if (purpose != Walk::SEARCH && verdict.kind != Verdict::PASS) {
      prepare_landing(exception, verdict, facts.exception_table, frame.pc);
      frame.general[exception_register()] = (uintptr_t)exception, frame.general[selector_register()] = verdict.selector;
      frame.pc = verdict.pad | (is_machine(EM_ARM) ? frame.pc & 1 : 0);
      frame.sp() += facts.arguments;
      __sotrim_load_registers(&frame);
    }
    frame = caller;
  }
}

} // namespace
