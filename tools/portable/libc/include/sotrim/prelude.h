/* Comes before every source file. It hides the machine that clang was told, and takes over variadic arguments. */
#pragma once
#pragma clang system_header
#include <sotrim/tags.h>

#undef __wasm
#undef __wasm__
#undef __wasm32
#undef __wasm32__
#undef __wasm64
#undef __wasm64__
#undef __wasm_atomics__
#undef __wasm_bulk_memory__
#undef __wasm_bulk_memory_opt__
#undef i386
#undef __i386
#undef __i386__
#undef __i686
#undef __i686__
#undef __pentiumpro
#undef __pentiumpro__
#undef __LAHF_SAHF__
#undef __FLOAT128__
#undef __SIZEOF_FLOAT128__
#undef __SEG_FS
#undef __SEG_GS
#undef __GCC_ASM_FLAG_OUTPUTS__
#undef __GCC_HAVE_DWARF2_CFI_ASM
#undef __gnu_linux__
#undef __arm
#undef __arm__
#undef __aarch64__
#undef __ARM_NEON
#undef __ARM_ARCH
#undef __ARM_EABI__
#undef linux
#undef unix
#ifndef __LP64__
#undef __SIZEOF_INT128__
#endif

#define __SOTRIM__ 1
#define __ELF__ 1
#define __linux 1
#define __linux__ 1
#define __unix 1
#define __unix__ 1
#define __GCC_HAVE_SYNC_COMPARE_AND_SWAP_1 1
#define __GCC_HAVE_SYNC_COMPARE_AND_SWAP_2 1
#define __GCC_HAVE_SYNC_COMPARE_AND_SWAP_4 1
#define __GCC_HAVE_SYNC_COMPARE_AND_SWAP_8 1

#ifdef __cplusplus
#define __NOTHROW throw()
#else
#define __NOTHROW
#endif

#ifdef __LP64__
typedef struct __va_list { void *__words[4]; } __sotrim_va_list[1];
__ROOMY_STRUCT(__va_list);
#define __VA_ADDRESS(list) ((void *)(list))
#else
typedef char *__sotrim_va_list;
#define __VA_ADDRESS(list) ((void *)&(list))
#endif
typedef __builtin_va_list __clang_va_list;
#define __VA(list) (*(__clang_va_list *)__VA_ADDRESS(list))

/* The last argument is a sample of the type, from which sotrim works out the shape that takes the place of the 0. */
void __sotrim_va_arg(void *, void *, unsigned, unsigned, unsigned, ...) __NOTHROW;

#define __builtin_va_list __sotrim_va_list
#define __builtin_va_start(list, last) __builtin_va_start(__VA(list), last)
#define __builtin_c23_va_start(list, ...) __builtin_c23_va_start(__VA(list))
#define __builtin_va_end(list) __builtin_va_end(__VA(list))
#define __builtin_va_copy(to, from) __builtin_va_copy(__VA(to), __VA(from))
#define __builtin_va_arg(list, type) (__extension__({ \
  __typeof__(type) __value; \
  __sotrim_va_arg(__VA_ADDRESS(list), (void *)&__value, sizeof __value, __alignof__(type), 0, __value); \
  __value; }))
