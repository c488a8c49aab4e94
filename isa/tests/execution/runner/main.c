// Reads a machine state and some code, runs the code from that state, and writes the state that results.
//
// Traps surround the code, so every run ends in a signal. The handler takes the result from the signal's context
// and puts the next state there, which sets every register at once.
#define _GNU_SOURCE
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#define PAGE 4096
#define CODE_PAGE ((uint8_t *)0x20000000)
#define CODE_END (CODE_PAGE + 0xf00)
#define DATA_PAGE (CODE_PAGE + PAGE)
#define MEMORY (DATA_PAGE + 0x100)

struct state {
    uint64_t general[32], flags, pc, strayed;
    uint8_t vectors[32][64], other[256], memory[512], code[64];
};

// Defines TRAP, a 32-bit pattern that traps wherever it is entered, and
//     static void load(ucontext_t *, const struct state *);
//     static void save(ucontext_t *, struct state *);
// What the processor does not have, `save` leaves as it was read.
#include MACHINE

static struct state state;
// What the two pages hold between runs.
static uint32_t pages[2 * PAGE / 4];
static uint8_t handler_stack[1 << 18];

static void reset_pages(void) {
    memcpy(CODE_PAGE, pages, sizeof pages);
    __builtin___clear_cache((char *)CODE_PAGE, (char *)DATA_PAGE);
}

static void receive(void) {
    for (size_t done = 0; done < sizeof state;) {
        ssize_t count = read(0, (char *)&state + done, sizeof state - done);
        if (count <= 0) _exit(0);
        done += count;
    }
}

static void report(ucontext_t *context) {
    save(context, &state);
    memcpy(state.memory, MEMORY, sizeof state.memory);
    memset(MEMORY, 0, sizeof state.memory);
    state.strayed = memcmp(CODE_PAGE, pages, sizeof pages) != 0;
    if (state.strayed) reset_pages();
    if (write(1, &state, sizeof state) != sizeof state) _exit(1);
}

// An emulator translates again after every write, so equal code is left in place.
static void install_code(void) {
    uint8_t wanted[sizeof state.code], *place = CODE_END - sizeof wanted;
    size_t size = (uintptr_t)CODE_END - state.pc;
    memcpy(wanted, pages, sizeof wanted);
    memcpy(wanted + sizeof wanted - size, state.code, size);
    if (memcmp(place, wanted, sizeof wanted) == 0) return;
    memcpy(place, wanted, sizeof wanted);
    memcpy((uint8_t *)pages + (place - CODE_PAGE), wanted, sizeof wanted);
    __builtin___clear_cache((char *)place, (char *)CODE_END);
}

static void on_signal(int number, siginfo_t *info, void *context) {
    if (number != SIGUSR1) report(context);
    receive();
    install_code();
    memcpy(MEMORY, state.memory, sizeof state.memory);
    load(context, &state);
}

int main(void) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
    if (mmap(CODE_PAGE, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, flags, -1, 0) == MAP_FAILED) return 1;
    if (mmap(DATA_PAGE, PAGE, PROT_READ | PROT_WRITE, flags, -1, 0) == MAP_FAILED) return 1;
    for (int i = 0; i < PAGE / 4; i++) pages[i] = TRAP;
    reset_pages();

    sigaltstack(&(stack_t){.ss_sp = handler_stack, .ss_size = sizeof handler_stack}, 0);
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    int signals[] = {SIGUSR1, SIGSEGV, SIGBUS, SIGILL, SIGTRAP, SIGFPE};
    for (int i = 0; i < 6; i++) sigaction(signals[i], &action, 0);
    raise(SIGUSR1);
    return 1;
}
