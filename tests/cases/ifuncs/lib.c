#include <stdio.h>

typedef int function(int);

static int add(int x) { return x + 1; }
static int triple(int x) { return x * 3; }
static int negate(int x) { return -x; }
static function *pick_add(void) { return add; }
static function *pick_triple(void) { return triple; }
static function *pick_negate(void) { return negate; }

static int inner(int) __attribute__((ifunc("pick_add")));
int hidden(int) __attribute__((visibility("hidden"), ifunc("pick_triple")));
int exported(int) __attribute__((ifunc("pick_negate")));

function *volatile table[] = {inner, hidden, exported};

void run(void) {
    printf("calls: %d %d %d\n", inner(5), hidden(5), exported(5));
    printf("table: %d %d %d\n", table[0](6), table[1](6), table[2](6));
    function *volatile taken[] = {inner, hidden, exported};
    printf("same: %d %d %d\n", taken[0] == table[0], taken[1] == table[1], taken[2] == table[2]);
}

function *hidden_address(void) { return hidden; }
