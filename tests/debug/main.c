// Runs the subject. With a number, the subject reads through a null pointer, and this prints glibc's backtrace.
#include <execinfo.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int run(int fault);

int note(int value) {
    return value + 1;
}

static void print_backtrace(int signal) {
    void *frames[16];
    backtrace_symbols_fd(frames, backtrace(frames, 16), 1);
    _exit(0);
}

int main(int count, char **words) {
    signal(SIGSEGV, print_backtrace);
    printf("%d\n", run(count > 1 ? atoi(words[1]) : 0));
}
