#pragma once
#include <sotrim/types.h>

char *basename(char *), *dirname(char *);
