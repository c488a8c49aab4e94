// Finds what a function does with an exception at one of its calls.
#pragma once

#include "cxa_exception.h"
#include "private_typeinfo.h"
#include "reader.h"

namespace {

using namespace __cxxabiv1;

// An exception, as a handler sees it. That of another language or runtime has no type.
struct Thrown {
  const __shim_type_info *type;
  void *object;

  static __cxa_exception *header(_Unwind_Exception *exception) { return (__cxa_exception *)(exception + 1) - 1; }

  static Thrown of(_Unwind_Exception *exception) {
    if (!__isOurExceptionClass(exception))
      return {nullptr, nullptr};
    void *object = exception + 1;
    if (exception->exception_class == kOurDependentExceptionClass)
      object = ((__cxa_dependent_exception *)header(exception))->primaryException;
    return {(const __shim_type_info *)header(exception)->exceptionType, object};
  }

  // A null type stands for `catch (...)`. Leaves in `adjusted` what the handler gets.
  bool is_caught_by(const __shim_type_info *handler, void *&adjusted) const {
    adjusted = object;
    return !handler || (type && handler->can_catch(type, adjusted));
  }
};

struct Verdict {
  enum { PASS, CLEAN_UP, HANDLE, TERMINATE } kind;
  uintptr_t pad;
  intptr_t selector;
  void *adjusted;
};

class ExceptionTable {
  uintptr_t function, pad_base;
  uint8_t type_encoding, site_encoding;
  const uint8_t *types, *sites, *actions;

  const __shim_type_info *type_at(const uint8_t *entry) const {
    return (const __shim_type_info *)Reader{entry}.pointer(type_encoding);
  }

  const __shim_type_info *type_of(uintptr_t selector) const { return type_at(types - selector * width_of(type_encoding)); }

  Verdict follow(Reader chain, uintptr_t pad, const Thrown &thrown, bool is_forced) const {
    Verdict verdict{Verdict::PASS, pad, 0, thrown.object};
    for (;;) {
      intptr_t selector = chain.sleb();
      // No specification stops a thread that is cancelled.
      if (selector > 0 ? thrown.is_caught_by(type_of(selector), verdict.adjusted)
                       : selector < 0 && !is_forced && !allows(selector, thrown))
        return {Verdict::HANDLE, pad, selector, selector > 0 ? verdict.adjusted : thrown.object};
      if (selector == 0)
        verdict.kind = Verdict::CLEAN_UP;
      intptr_t distance = Reader{chain.at}.sleb();
      if (!distance)
        return verdict;
      chain.at += distance;
    }
  }

public:
  ExceptionTable(const uint8_t *start, uintptr_t function) : function(function) {
    Reader in{start};
    uint8_t base_encoding = in.byte();
    pad_base = base_encoding == OMITTED ? function : in.pointer(base_encoding);
    type_encoding = in.byte();
    uintptr_t distance = type_encoding == OMITTED ? 0 : in.uleb();
    types = in.at + distance;
    // There the linker gives each entry this form, whatever the compiler says.
    if (is_machine(EM_ARM) && type_encoding == NATURAL)
      type_encoding = PC_RELATIVE | INDIRECT;
    site_encoding = in.byte();
    distance = in.uleb();
    sites = in.at, actions = in.at + distance;
  }

  // Whether the exception specification with this negative selector lets it through.
  bool allows(intptr_t selector, const Thrown &thrown) const {
    // ARM lists the types themselves, and the others their selectors.
    Reader list{types + ~selector * (is_machine(EM_ARM) ? 4 : 1)};
    for (void *unused;;) {
      const __shim_type_info *allowed = nullptr;
      if (is_machine(EM_ARM))
        allowed = (const __shim_type_info *)list.pointer(type_encoding);
      else if (uintptr_t listed = list.uleb())
        allowed = type_of(listed);
      if (!allowed || thrown.is_caught_by(allowed, unused))
        return allowed;
    }
  }

  // `call` is any address inside the call.
  Verdict judge(uintptr_t call, const Thrown &thrown, bool is_forced) const {
    for (Reader in{sites}; in.at < actions;) {
      uintptr_t start = in.number(site_encoding), length = in.number(site_encoding);
      uintptr_t pad = in.number(site_encoding), action = in.uleb();
      if (call - function - start >= length)
        continue;
      if (!pad || !action)
        return {pad ? Verdict::CLEAN_UP : Verdict::PASS, pad_base + pad};
      return follow({actions + action - 1}, pad_base + pad, thrown, is_forced);
    }
    return {Verdict::TERMINATE};
  }
};

} // namespace
