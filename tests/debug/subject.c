// Tests find a line by the name in its comment.
#include "subject.h"

volatile int sink;
int counter = 41;
static const int primes[] = {2, 3, 5, 7, 11, 13};
__thread int per_thread = 77;

static inline __attribute__((always_inline)) int doubled(int half) {
    return note(half) * 2; // doubled
}

APART int leaf(int first, int second) {
    sink = first; // leaf
    return note(first + second) + primes[second % 6];
}

APART int middle(int value) {
    int twice = doubled(value);          // middle_inlines
    int result = leaf(twice + 3, value); // middle
    return result + counter + per_thread;
}

// The three have one sequence in common, which is outlined.
APART int fill_north(volatile int *cells, volatile int *from, int seed) {
    cells[0] = note(seed + 100);
    FILL(cells, from); // fill_north
    return note(seed + 101) + 1;
}

APART int fill_south(volatile int *cells, volatile int *from, int seed) {
    cells[1] = note(seed * 200);
    FILL(cells, from); // fill_south
    return note(seed ^ 201) * 3;
}

APART int fill_west(volatile int *cells, volatile int *from, int seed) {
    cells[2] = note(seed - 300);
    FILL(cells, from); // fill_west
    return 5 - note(seed | 301);
}

// These two end alike.
APART int long_way(int steps, int turns) {
    int distance = note(steps * 17);
    if (distance > turns)
        distance = note(distance - turns);
    sink = note(9001) + note(9002);
    return note(9003) + 4;
}

APART int short_way(int hops) {
    note(hops + 19);
    sink = note(9001) + note(9002); // short_way
    return note(9003) + 4;
}

// These differ in one constant.
APART int scale_up(int amount) {
    int factor = 123456;
    sink = amount;
    sink = factor;
    return note(amount * 3) + note(amount * 5) + note(amount * 7);
}

APART int scale_down(int quantity) {
    int divisor = 654321;
    sink = quantity;
    sink = divisor;
    return note(quantity * 3) + note(quantity * 5) + note(quantity * 7);
}

APART int choose(int which, int bonus) {
    int total = 0;
    for (int turn = 0; turn < which; turn++) {
        switch (turn + sink % 1) {
        case 0: total += note(bonus); break;
        case 1: total -= ignores(turn + 7000, bonus + 31); break;
        case 2: total ^= tiny(total + 1000); break;
        case 3: total *= note(turn + 40); break;
        case 4: total += forwards(bonus + 50); break;
        default: total++;
        }
    }
    return total;
}

EXPORT int run(int fault) {
    int cells[16] = {0}, from[16] = {0};
    int total = middle(20); // run_middle
    total += fill_north(cells, fault == 1 ? 0 : from, 61);
    total += fill_south(cells, fault == 2 ? 0 : from, 62); // run_south
    total += fill_west(cells, fault == 3 ? 0 : from, 63);
    total += peek_left(fault == 4 ? 0 : from, 71);
    total += peek_right(fault == 5 ? 0 : from, 72); // run_right
    total += long_way(81, 82) + short_way(83);
    total += scale_up(91) + scale_down(92);
    total += choose(5, 500);
    total += once(fault == 6 ? 0 : from); // run_once
    return total;
}
