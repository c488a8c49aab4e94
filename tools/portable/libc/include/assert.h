/* It has no guard, since NDEBUG may change between two inclusions. */
#include <features.h>

#undef assert
#ifdef NDEBUG
#define assert(ignored) ((void)0)
#else
#define assert(claim) ((claim) ? (void)0 : __assert_fail(#claim, __FILE__, __LINE__, __extension__ __PRETTY_FUNCTION__))
#endif
#if __STDC_VERSION__ >= 201112L && __STDC_VERSION__ < 202311L
#define static_assert _Static_assert
#endif

__NORETURN void __assert_fail(const char *, const char *, unsigned, const char *);
