#include <stdio.h>

__attribute__((constructor)) static void plain(void) { puts("second file"); }
__attribute__((constructor(300))) static void middle(void) { puts("priority 300"); }
__attribute__((destructor(300))) static void before_last(void) { puts("destructor 300"); }

static void listed(void) { puts("listed twice"); }
__attribute__((used, section(".init_array.400"))) static void (*entries[])(void) = {listed, listed};

__attribute__((used, visibility("hidden"))) void from_init(void) { puts(".init"); }
