// What the compiler cannot see from subject.c, and so leaves to the linker.
#include "subject.h"

static volatile int kept;

// These two are folded.
APART int peek_left(volatile int *left, int extra) {
    int seen = kept = note(extra);
    return *left + note(seen + 11) * 13; // peek_left
}

APART int peek_right(volatile int *right, int more) {
    int found = kept = note(more);
    return *right + note(found + 11) * 13; // peek_right
}

// Its caller need not set the first argument.
APART int ignores(int unused, int used) {
    return note(used) + 1;
}

APART int forwards(int passed) {
    return leaf(passed, 1); // forwards
}

// These two are inlined.
APART int tiny(int small) {
    return small + 1;
}

APART int once(volatile int *place) {
    return place[3] * 9; // once
}
