#include "../program.h"

static void probe(const char *name, long number) { REQUIRE(!"a known probe"); }
