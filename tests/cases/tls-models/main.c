#include <pthread.h>
#include <stdio.h>

__thread int in_program = 6, in_program_initial = 7;
extern __thread int general, initial;
void step(int);

static void *other(void *unused) {
    step(100);
    return unused;
}

int main(void) {
    pthread_t thread;
    step(10);
    pthread_create(&thread, 0, other, 0);
    pthread_join(thread, 0);
    step(10);
    printf("%d %d\n", general, initial);
}
