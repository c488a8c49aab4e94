#include "shapes.h"

static Noisy at_exit{"static destroyed"};

void throw_box() { throw Box(); }
int first() { return ++counter() + ++Registry<int>::total + guarded(throw_box); }
