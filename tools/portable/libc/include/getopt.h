#pragma once
#include <sotrim/types.h>
#include <unistd.h>

#define no_argument 0
#define required_argument 1
#define optional_argument 2

struct option { const char *name; int has_arg, *flag, val; };

int getopt_long(int, char *const *, const char *, const struct option *, int *);
int getopt_long_only(int, char *const *, const char *, const struct option *, int *);
