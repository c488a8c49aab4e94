#pragma once
#include <sotrim/types.h>

ssize_t strfmon(char *, size_t, const char *, ...), strfmon_l(char *, size_t, locale_t, const char *, ...);
