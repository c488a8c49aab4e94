#include <stdint.h>
#include <stdio.h>

#define MODEL(name) __attribute__((tls_model(name)))

__thread int general MODEL("global-dynamic") = 1;
static __thread int local MODEL("local-dynamic") = 2, local_zero MODEL("local-dynamic");
__thread int initial MODEL("initial-exec") = 3;
static __thread int initial_static MODEL("initial-exec") = 4;
extern __thread int in_program, in_program_initial MODEL("initial-exec");
extern __thread long long hidden[4] __attribute__((visibility("hidden")));
static __thread char aligned[3] __attribute__((aligned(128)));

void step(int by) {
    general += by, local += by, local_zero += by, initial += by, initial_static += by;
    in_program += by, in_program_initial += by, hidden[3] += by, aligned[2] += by;
    char *volatile address = aligned;
    printf("%d %d %d %d %d %d %d %lld %d %d\n", general, local, local_zero, initial, initial_static, in_program,
           in_program_initial, hidden[3], aligned[2], (int)((uintptr_t)address % 128));
}
