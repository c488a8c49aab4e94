// What a landing pad expects, whichever unwinder enters it.
#pragma once

#include "exception_table.h"

// It needs what the header above brings.
#include "cxa_handlers.h"

namespace {

[[gnu::always_inline]] inline int exception_register() { return is_machine(EM_MIPS) ? 4 : 0; }
[[gnu::always_inline]] inline int selector_register() { return is_machine(EM_MIPS) ? 5 : is_machine(EM_386) ? 2 : 1; }

// On ARM a cleanup ends without saying which exception it ran for, so each thread keeps a stack of them.
thread_local _Unwind_Exception *innermost_cleanup;

[[noreturn]] void terminate_for(_Unwind_Exception *exception) {
  __cxa_begin_catch(exception);
  std::__terminate(__isOurExceptionClass(exception) ? Thrown::header(exception)->terminateHandler : std::get_terminate());
}

// `site` is where the frame's call would have returned.
void prepare_landing(_Unwind_Exception *exception, const Verdict &verdict, const uint8_t *table, uintptr_t site) {
  if (verdict.kind == Verdict::HANDLE && __isOurExceptionClass(exception)) {
    __cxa_exception *header = Thrown::header(exception);
    header->adjustedPtr = verdict.adjusted;
    header->handlerSwitchValue = verdict.selector;
    header->languageSpecificData = table;
  }
  if (verdict.kind != Verdict::CLEAN_UP || !is_machine(EM_ARM))
    return;
  exception->cleanup_site = site;
  // A cleanup may throw its own exception again. The block of another runtime's starts out with any bytes.
  if (innermost_cleanup == exception) {
    exception->running_cleanups++;
  } else {
    exception->outer_cleanup = innermost_cleanup, exception->running_cleanups = 1;
    innermost_cleanup = exception;
  }
}

} // namespace
