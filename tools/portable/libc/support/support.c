/* The support library. It is compiled into each portable library, which keeps only what it uses.
   It holds the code for every target, and the installer folds the tests of `machine` and `android`. */
#include "support.h"

#include "complex.c"
#include "events.c"
#include "files.c"
#include "late.c"
#include "long_double.c"
#include "network.c"
#include "patterns.c"
#include "process.c"
#include "sort.c"
#include "stdarg.c"
#include "stdio.c"
#include "threads.c"
