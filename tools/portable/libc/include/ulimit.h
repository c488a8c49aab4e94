#pragma once
#include <sotrim/types.h>

#define UL_GETFSIZE 1
#define UL_SETFSIZE 2

long ulimit(int, ...);
