extern volatile int all_traps;
int run(void);

// Code that has lost its end may well return zero, so the traps are counted here too.
int main(void) { return run() || all_traps != 60; }
