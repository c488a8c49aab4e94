// What libc++abi needs of an unwinder, the same for every target. exceptions.cpp has the rest.
#pragma once
#include <stdint.h>

extern "C" {

typedef enum {
  _URC_NO_REASON = 0,
  _URC_FOREIGN_EXCEPTION_CAUGHT = 1,
  _URC_FATAL_PHASE1_ERROR = 3,
  _URC_HANDLER_FOUND = 6,
  _URC_INSTALL_CONTEXT = 7,
  _URC_CONTINUE_UNWIND = 8,
  // ARM's only error.
  _URC_FAILURE = 9,
} _Unwind_Reason_Code;

// ARM's control block. Every other ABI has the same first two members, and at most 16 private bytes after them.
// shim/prepare.h knows its size.
struct alignas(16) _Unwind_Exception {
  uint64_t exception_class;
  void (*exception_cleanup)(_Unwind_Reason_Code, _Unwind_Exception *);
  uint32_t unwinder_cache[5], barrier_cache[6];
  // ARM keeps these four words for the personality routine while a cleanup runs.
  _Unwind_Exception *outer_cleanup;
  uintptr_t running_cleanups, cleanup_site, unused;
  // ARM's unwinder describes the frame here.
  uintptr_t function;
  const uint32_t *table_entry;
  uint32_t reserved[sizeof(void *) == 4 ? 12 : 4];
};
static_assert(sizeof(_Unwind_Exception) == 128);

_Unwind_Reason_Code __sotrim_throw(_Unwind_Exception *);
#define _Unwind_RaiseException __sotrim_throw

static inline void _Unwind_DeleteException(_Unwind_Exception *exception) {
  if (exception->exception_cleanup)
    exception->exception_cleanup(_URC_FOREIGN_EXCEPTION_CAUGHT, exception);
}

} // extern "C"
