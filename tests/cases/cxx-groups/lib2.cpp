#include "shapes.h"

thread_local Noisy per_thread{"thread_local destroyed"};

Sized *make() { return new Box; }

int second() {
    std::puts(per_thread.text + 13);
    return ++counter() + ++Registry<int>::total + guarded([] { throw Sized(); });
}
