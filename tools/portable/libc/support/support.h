#pragma once
#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* As `Machine` in src/target.rs. */
enum { AARCH64 = 1, X86_64, ARM, I386 };
extern const int __sotrim_machine;
#define machine __sotrim_machine
#define android __sotrim_android
#define IS_WIDE (sizeof(long) == 8)

/* Takes the place of a function of libc. */
#define WRAP(name) __sotrim_wrap_##name
/* Declares the real one. */
#define NATIVE(name) extern __typeof__(name) __native_##name
/* A function that only code generation calls. */
#define HELPER __attribute__((section("sotrim.helper")))
#define FOLDED static inline __attribute__((always_inline))

/* A field of a native struct. */
#define FIELD(type, base, offset) (((struct __attribute__((packed, may_alias)) { type value; } *)((char *)(base) + (offset)))->value)

/* `to` if `flags` has `from`. */
#define MOVE_FLAG(flags, from, to) ((flags) & (from) ? (to) : 0)
#define SWAP_FLAGS(flags, one, other) \
  (((flags) & ~((one) | (other))) | MOVE_FLAG(flags, one, other) | MOVE_FLAG(flags, other, one))

void __sotrim_from_x87(void *);
