// Reads the numbers and pointers of unwind and exception tables.
#pragma once

#include <elf.h>
#include <stdint.h>
#include <string.h>

// The installer sets it, and then folds each test of it.
extern "C" const int __sotrim_elf_machine;

namespace {

[[gnu::always_inline]] inline bool is_machine(int number) { return __sotrim_elf_machine == number; }

// DWARF's encodings of a pointer.
enum : uint8_t {
  NATURAL, ULEB, UDATA2, UDATA4, UDATA8, SLEB = 9, SDATA2, SDATA4, SDATA8, FORMAT = 0x0f,
  PC_RELATIVE = 0x10, DATA_RELATIVE = 0x30, BASE = 0x70, INDIRECT = 0x80, OMITTED = 0xff,
};

unsigned width_of(uint8_t encoding) { return (encoding & 7) == NATURAL ? sizeof(uintptr_t) : 1 << ((encoding & 7) - 1); }

struct Reader {
  const uint8_t *at;

  uint8_t byte() { return *at++; }

  template <typename T> T fixed() {
    T value;
    memcpy(&value, at, sizeof value);
    at += sizeof value;
    return value;
  }

  uintptr_t leb(bool is_signed) {
    uintptr_t value = 0, weight = 1;
    uint8_t next;
    do {
      next = byte();
      value += (next & 0x7f) * weight;
      weight <<= 7;
    } while (next & 0x80);
    return is_signed && next & 0x40 ? value - weight : value;
  }

  uintptr_t uleb() { return leb(false); }
  intptr_t sleb() { return leb(true); }

  uintptr_t number(uint8_t encoding) {
    switch (encoding & FORMAT) {
    case ULEB: return uleb();
    case SLEB: return sleb();
    case UDATA2: return fixed<uint16_t>();
    case SDATA2: return fixed<int16_t>();
    case UDATA4: return fixed<uint32_t>();
    case SDATA4: return fixed<int32_t>();
    case UDATA8: case SDATA8: return fixed<uint64_t>();
    default: return fixed<uintptr_t>();
    }
  }

  // Position-independent code has no other base than the field itself.
  uintptr_t pointer(uint8_t encoding) {
    uintptr_t field = (uintptr_t)at, value = number(encoding);
    if (value && (encoding & BASE) == PC_RELATIVE)
      value += field;
    return value && encoding & INDIRECT ? *(const uintptr_t *)value : value;
  }
};

} // namespace
