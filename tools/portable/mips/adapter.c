/* Presents the glibc of ARM, which the support library in a stored file knows, on top of that of MIPS.

   It is compiled for MIPS when sotrim is built, against the portable headers. So a constant has its portable value
   here, and a function is the device's. The installer links in the parts that a library uses. */
#include "adapter.h"
#include "unnamed.h"

#include "errors.c"
#include "signals.c"

#include "descriptors.c"
#include "files.c"
#include "handlers.c"
#include "nan.c"
#include "processes.c"
#include "sockets.c"
#include "terminals.c"
