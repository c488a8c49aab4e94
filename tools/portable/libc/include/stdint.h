#pragma once

#ifdef __LP64__
#define __INT64 long
#define __SUFFIX64(n) n##L
#define __UNSIGNED64(n) n##UL
#else
#define __INT64 long long
#define __SUFFIX64(n) n##LL
#define __UNSIGNED64(n) n##ULL
#endif

typedef signed char int8_t, int_least8_t, int_fast8_t;
typedef unsigned char uint8_t, uint_least8_t, uint_fast8_t;
typedef short int16_t, int_least16_t;
typedef unsigned short uint16_t, uint_least16_t;
typedef int int32_t, int_least32_t;
typedef unsigned uint32_t, uint_least32_t;
typedef __INT64 int64_t, int_least64_t, int_fast64_t, intmax_t;
typedef unsigned __INT64 uint64_t, uint_least64_t, uint_fast64_t, uintmax_t;
typedef long intptr_t, int_fast16_t, int_fast32_t;
typedef unsigned long uintptr_t, uint_fast16_t, uint_fast32_t;

#define INT8_MAX 127
#define INT8_MIN (-INT8_MAX - 1)
#define UINT8_MAX 255
#define INT16_MAX 32767
#define INT16_MIN (-INT16_MAX - 1)
#define UINT16_MAX 65535
#define INT32_MAX 2147483647
#define INT32_MIN (-INT32_MAX - 1)
#define UINT32_MAX 4294967295U
#define INT64_MAX __SUFFIX64(9223372036854775807)
#define INT64_MIN (-INT64_MAX - 1)
#define UINT64_MAX __UNSIGNED64(18446744073709551615)
#define INT_LEAST8_MAX 127
#define INT_LEAST8_MIN (-INT_LEAST8_MAX - 1)
#define UINT_LEAST8_MAX 255
#define INT_LEAST16_MAX 32767
#define INT_LEAST16_MIN (-INT_LEAST16_MAX - 1)
#define UINT_LEAST16_MAX 65535
#define INT_LEAST32_MAX 2147483647
#define INT_LEAST32_MIN (-INT_LEAST32_MAX - 1)
#define UINT_LEAST32_MAX 4294967295U
#define INT_LEAST64_MAX __SUFFIX64(9223372036854775807)
#define INT_LEAST64_MIN (-INT_LEAST64_MAX - 1)
#define UINT_LEAST64_MAX __UNSIGNED64(18446744073709551615)
#define INT_FAST8_MAX 127
#define INT_FAST8_MIN (-INT_FAST8_MAX - 1)
#define UINT_FAST8_MAX 255
#define INT_FAST16_MAX __LONG_MAX__
#define INT_FAST16_MIN (-INT_FAST16_MAX - 1)
#define UINT_FAST16_MAX (__LONG_MAX__ * 2UL + 1)
#define INT_FAST32_MAX __LONG_MAX__
#define INT_FAST32_MIN (-INT_FAST32_MAX - 1)
#define UINT_FAST32_MAX (__LONG_MAX__ * 2UL + 1)
#define INT_FAST64_MAX __SUFFIX64(9223372036854775807)
#define INT_FAST64_MIN (-INT_FAST64_MAX - 1)
#define UINT_FAST64_MAX __UNSIGNED64(18446744073709551615)
#define INTMAX_MAX __SUFFIX64(9223372036854775807)
#define INTMAX_MIN (-INTMAX_MAX - 1)
#define UINTMAX_MAX __UNSIGNED64(18446744073709551615)
#define INTPTR_MAX __LONG_MAX__
#define INTPTR_MIN (-INTPTR_MAX - 1)
#define UINTPTR_MAX (__LONG_MAX__ * 2UL + 1)
#define SIZE_MAX __SIZE_MAX__
#define PTRDIFF_MAX __PTRDIFF_MAX__
#define PTRDIFF_MIN (-PTRDIFF_MAX - 1)
#define SIG_ATOMIC_MAX INT32_MAX
#define SIG_ATOMIC_MIN INT32_MIN
#define WCHAR_MAX INT32_MAX
#define WCHAR_MIN INT32_MIN
#define WINT_MAX UINT32_MAX
#define WINT_MIN 0U

#define INT8_C(n) n
#define UINT8_C(n) n
#define INT16_C(n) n
#define UINT16_C(n) n
#define INT32_C(n) n
#define UINT32_C(n) n##U
#define INT64_C(n) __SUFFIX64(n)
#define UINT64_C(n) __UNSIGNED64(n)
#define INTMAX_C(n) __SUFFIX64(n)
#define UINTMAX_C(n) __UNSIGNED64(n)
