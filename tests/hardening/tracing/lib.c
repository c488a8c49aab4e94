// The workload alone: tracers see all of its functions.

#include "../workload.h"
