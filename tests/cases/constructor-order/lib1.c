#include <stdio.h>
#include <stdlib.h>

__attribute__((constructor)) static void plain(void) { puts("first file"); }
__attribute__((constructor(2000))) static void late(void) { puts("priority 2000"); }
__attribute__((constructor(101))) static void early(void) { puts("priority 101"); }
__attribute__((destructor(101))) static void last(void) { puts("destructor 101"); }
__attribute__((destructor)) static void first(void) { puts("first file's destructor"); }

static void at_exit(void) { puts("atexit"); }
void run(void) { atexit(at_exit); }
