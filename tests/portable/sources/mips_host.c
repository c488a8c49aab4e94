// The native side of mips.c.
#include <errno.h>
#include <signal.h>
#include <unistd.h>

int host_sees_timeout(void) { return errno == ETIMEDOUT; }
void host_fails_with_loop(void) { errno = ELOOP; }

static volatile int caught;
static void on_user2(int number, siginfo_t *info, void *context) {
    caught = number == SIGUSR2 && info->si_signo == SIGUSR2 && info->si_code == SI_QUEUE;
}

void host_catches_user2(void) { sigaction(SIGUSR2, &(struct sigaction){.sa_sigaction = on_user2, .sa_flags = SA_SIGINFO}, 0); }
void host_raises_user2(void) { sigqueue(getpid(), SIGUSR2, (union sigval){0}); }

int host_caught_user2(void) {
    int was_caught = caught;
    caught = 0;
    return was_caught;
}

typedef struct { float value; } Single;
typedef struct { double value; } Double;
float host_adds(float one, double other) { return one + other; }
double host_takes_lone_reals(Single one, Double other) { return one.value - other.value; }
double host_calls_back(double (*callback)(Double, Single)) { return callback((Double){9}, (Single){3}); }
