// The personality routine and the ways into the unwinder, for every target. It takes the place of libc++abi's, which is
// compiled for one ABI of exceptions.
//
// With glibc the unwinder is libgcc_s, which threads that are cancelled use too. On Android it is our own.

#include "android_unwinder.h"

#include <exception>

struct _Unwind_Context;

extern "C" {

// Of libgcc_s. ARM has only the first and the last three.
_Unwind_Reason_Code _Unwind_Resume_or_Rethrow(_Unwind_Exception *);
uintptr_t _Unwind_GetIPInfo(_Unwind_Context *, int *) noexcept, _Unwind_GetRegionStart(_Unwind_Context *) noexcept;
const uint8_t *_Unwind_GetLanguageSpecificData(_Unwind_Context *) noexcept;
void _Unwind_SetGR(_Unwind_Context *, int, uintptr_t) noexcept, _Unwind_SetIP(_Unwind_Context *, uintptr_t) noexcept;
int _Unwind_VRS_Get(_Unwind_Context *, int, uint32_t, int, uintptr_t *) noexcept;
int _Unwind_VRS_Set(_Unwind_Context *, int, uint32_t, int, uintptr_t *) noexcept;
_Unwind_Reason_Code __gnu_unwind_frame(_Unwind_Exception *, _Unwind_Context *) noexcept;

// The installer's. It passes the registers of its caller on to __sotrim_raise.
_Unwind_Reason_Code __sotrim_raise_from_here(_Unwind_Exception *);

} // extern "C"

namespace {

// The second phase reads the table again, and stops at the same handler as the first.
[[gnu::always_inline]] inline _Unwind_Reason_Code itanium_personality(int actions, _Unwind_Exception *exception,
                                                                      _Unwind_Context *context) {
  enum { SEARCH_PHASE = 1, FORCE_UNWIND = 8 };
  const uint8_t *table = _Unwind_GetLanguageSpecificData(context);
  if (!table)
    return _URC_CONTINUE_UNWIND;
  int is_interrupted = 0;
  uintptr_t site = _Unwind_GetIPInfo(context, &is_interrupted);
  Verdict verdict = ExceptionTable(table, _Unwind_GetRegionStart(context))
                        .judge(site - !is_interrupted, Thrown::of(exception), actions & FORCE_UNWIND);
  if (verdict.kind == Verdict::TERMINATE)
    terminate_for(exception);
  if (actions & SEARCH_PHASE || verdict.kind == Verdict::PASS)
    return verdict.kind == Verdict::HANDLE ? _URC_HANDLER_FOUND : _URC_CONTINUE_UNWIND;
  prepare_landing(exception, verdict, table, site);
  _Unwind_SetGR(context, exception_register(), (uintptr_t)exception);
  _Unwind_SetGR(context, selector_register(), verdict.selector);
  _Unwind_SetIP(context, verdict.pad);
  return _URC_INSTALL_CONTEXT;
}

// On ARM the routine also steps over the frame.
[[gnu::always_inline]] inline _Unwind_Reason_Code arm_personality(int state, _Unwind_Exception *exception,
                                                                  _Unwind_Context *context) {
  enum { SEARCH, STARTING, RESUMING, PHASE = 3, FORCE_UNWIND = 8, PC = 15 };
  bool is_backtrace = state == (SEARCH | FORCE_UNWIND);
  if (!is_backtrace && (state & PHASE) != RESUMING) {
    uintptr_t site;
    _Unwind_VRS_Get(context, 0, PC, 0, &site);
    const uint8_t *table = arm_exception_table(exception->table_entry);
    Verdict verdict = ExceptionTable(table, exception->function).judge((site & ~1) - 1, Thrown::of(exception), state & FORCE_UNWIND);
    if (verdict.kind == Verdict::TERMINATE)
      terminate_for(exception);
    if (state == SEARCH && verdict.kind == Verdict::HANDLE)
      return _URC_HANDLER_FOUND;
    if (state != SEARCH && verdict.kind != Verdict::PASS) {
      prepare_landing(exception, verdict, table, site);
      uintptr_t values[] = {(uintptr_t)exception, (uintptr_t)verdict.selector, verdict.pad | (site & 1)};
      _Unwind_VRS_Set(context, 0, exception_register(), 0, &values[0]);
      _Unwind_VRS_Set(context, 0, selector_register(), 0, &values[1]);
      _Unwind_VRS_Set(context, 0, PC, 0, &values[2]);
      return _URC_INSTALL_CONTEXT;
    }
  }
  return __gnu_unwind_frame(exception, context) == _URC_NO_REASON ? _URC_CONTINUE_UNWIND : _URC_FAILURE;
}

} // namespace

extern "C" {

// ARM passes just three words: a state, the exception and the context. They arrive in the first two parameters and in
// the lower half of the third.
_Unwind_Reason_Code __gxx_personality_v0(int version, int actions, uint64_t kind, _Unwind_Exception *exception,
                                         _Unwind_Context *context) {
  // There the caller is the unwinder of another library, whose context only that library can read.
  if (__sotrim_android)
    return is_machine(EM_ARM) ? _URC_FAILURE : _URC_FATAL_PHASE1_ERROR;
  if (is_machine(EM_ARM))
    return arm_personality(version, (_Unwind_Exception *)(uintptr_t)actions, (_Unwind_Context *)(uintptr_t)kind);
  return itanium_personality(actions, exception, context);
}

// It starts a new exception too, and goes on with the end of a thread that `catch (...)` throws again.
_Unwind_Reason_Code __sotrim_throw(_Unwind_Exception *exception) {
  return __sotrim_android ? __sotrim_raise_from_here(exception) : _Unwind_Resume_or_Rethrow(exception);
}

_Unwind_Reason_Code __sotrim_raise(_Unwind_Exception *exception, const Registers *thrower) {
  if (__sotrim_android && walk(exception, *thrower, Walk::SEARCH))
    walk(exception, *thrower, Walk::UNWIND);
  return _URC_FATAL_PHASE1_ERROR;
}

void __sotrim_resume(_Unwind_Exception *exception, Registers *frame) {
  // ARM's ABI goes on from the call that the cleanup was for.
  if (is_machine(EM_ARM))
    frame->pc = exception->cleanup_site;
  if (__sotrim_android)
    walk(exception, *frame, is_machine(EM_ARM) ? Walk::UNWIND_PAST_FIRST : Walk::UNWIND);
  terminate_for(exception);
}

_Unwind_Exception *__sotrim_cleanup_ended() noexcept {
  _Unwind_Exception *exception = innermost_cleanup;
  if (--exception->running_cleanups == 0)
    innermost_cleanup = exception->outer_cleanup;
  return exception;
}

// A function's dynamic exception specification, from before C++17, does not allow the exception.
[[noreturn]] void __cxa_call_unexpected(void *argument) {
  auto *exception = (_Unwind_Exception *)argument;
  if (!__isOurExceptionClass(exception))
    terminate_for(exception);
  // The handler may throw the same exception again, which would overwrite these.
  __cxa_exception *header = Thrown::header(exception);
  const ExceptionTable table(header->languageSpecificData, 0);
  const intptr_t selector = header->handlerSwitchValue;
  const std::terminate_handler on_failure = header->terminateHandler;
  struct Caught {
    ~Caught() { __cxa_end_catch(); }
  } caught;
  __cxa_begin_catch(exception);
  try {
    std::__unexpected(header->unexpectedHandler);
  } catch (...) {
    if (table.allows(selector, Thrown::of(&__cxa_get_globals()->caughtExceptions->unwindHeader)))
      throw;
    std::bad_exception substitute;
    if (table.allows(selector, {(const __shim_type_info *)&typeid(substitute), &substitute}))
      throw substitute;
  }
  std::__terminate(on_failure);
}

} // extern "C"
