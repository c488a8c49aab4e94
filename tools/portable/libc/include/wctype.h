#pragma once
#include <sotrim/types.h>

#define WEOF 0xffffffffu

typedef unsigned long wctype_t;
typedef const int *wctrans_t;

#define __WIDE_CLASS(name) int isw##name(wint_t), isw##name##_l(wint_t, locale_t);
__WIDE_CLASS(alnum) __WIDE_CLASS(alpha) __WIDE_CLASS(blank) __WIDE_CLASS(cntrl) __WIDE_CLASS(digit) __WIDE_CLASS(graph)
__WIDE_CLASS(lower) __WIDE_CLASS(print) __WIDE_CLASS(punct) __WIDE_CLASS(space) __WIDE_CLASS(upper) __WIDE_CLASS(xdigit)
int iswctype(wint_t, wctype_t), iswctype_l(wint_t, wctype_t, locale_t);
wint_t towlower(wint_t), towlower_l(wint_t, locale_t), towupper(wint_t), towupper_l(wint_t, locale_t);
wint_t towctrans(wint_t, wctrans_t), towctrans_l(wint_t, wctrans_t, locale_t);
wctype_t wctype(const char *), wctype_l(const char *, locale_t);
wctrans_t wctrans(const char *), wctrans_l(const char *, locale_t);
