#pragma once
#include <sotrim/types.h>

#define alloca(size) __builtin_alloca(size)
