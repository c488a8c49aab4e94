// Debian has compiler-rt only for the host. So this program stands in front of libgcc's personality routine, and
// checks that each table means the same to compiler-rt's.

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <dlfcn.h>
#include <unwind.h>

static int cleaned, tables_read;

static void require(bool holds, const char *fault) {
  if (holds) return;
  fprintf(stderr, "%s\n", fault);
  _Exit(1);
}

static uint64_t read_uleb(const uint8_t *&next) {
  uint64_t value = 0;
  for (int shift = 0;; shift += 7) {
    value |= uint64_t(*next & 127) << shift;
    if (*next++ < 128) return value;
  }
}

static uint64_t read_offset(const uint8_t *&next, uint8_t encoding) {
  const uint8_t uleb128 = 1, udata4 = 3;
  if (encoding == uleb128) return read_uleb(next);
  require(encoding == udata4, "an unexpected encoding of call sites");
  uint32_t value;
  __builtin_memcpy(&value, next, 4);
  next += 4;
  return value;
}

static void check_table(_Unwind_Context *context) {
  const uint8_t omitted = 0xff;
  auto *next = static_cast<const uint8_t *>(_Unwind_GetLanguageSpecificData(context));
  if (!next) return;
  require(*next++ == omitted, "the table has an LPStart");
  if (*next++ != omitted) read_uleb(next);
  uint8_t encoding = *next++;
  uint64_t size = read_uleb(next);
  for (const uint8_t *end = next + size; next < end; read_uleb(next)) {
    for (int field = 0; field < 3; field++) require(read_offset(next, encoding) <= INT32_MAX, "an offset is negative");
  }
  tables_read++;
}

template <typename... Arguments> static _Unwind_Reason_Code call_libgcc(Arguments... arguments) {
  auto routine = reinterpret_cast<_Unwind_Reason_Code (*)(Arguments...)>(dlsym(RTLD_NEXT, "__gcc_personality_v0"));
  return routine(arguments...);
}

extern "C" {

#ifdef __arm__
_Unwind_Reason_Code __gcc_personality_v0(_Unwind_State state, _Unwind_Control_Block *block, _Unwind_Context *context) {
  // libgcc finds the table through r12.
  _Unwind_SetGR(context, 12, uintptr_t(block));
  check_table(context);
  return call_libgcc(state, block, context);
}
#else
_Unwind_Reason_Code __gcc_personality_v0(int version, _Unwind_Action actions, uint64_t kind,
                                         _Unwind_Exception *exception, _Unwind_Context *context) {
  check_table(context);
  return call_libgcc(version, actions, kind, exception, context);
}
#endif

extern void (*const guarded[])(int);
extern const int has_own_personality;

void done(int *value) { cleaned += *value; }
void step(int) { throw 1; }
void other(int, int) {}
}

int main() {
  for (int index = 0; guarded[index]; index++) {
    cleaned = tables_read = 0;
    try {
      guarded[index](5);
    } catch (int) {
    }
    require(cleaned == 5, "a cleanup did not run once");
    require(has_own_personality == !tables_read, "the wrong personality routine ran");
  }
}
