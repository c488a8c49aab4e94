// Plays the other thread, at the one moment that tells the order. The stack is placed so that a read-only page begins
// inside the box, and the store to its upper word faults.

#include <alloca.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "shared.h"

static uintptr_t page_size;
static struct box *volatile box;
static volatile int is_watching, flag_is_high, looks, faults;

static void protect(int protection) {
  if (mprotect((void *)((uintptr_t)&box->high & -page_size), page_size, protection)) abort();
}

static void look(int number, siginfo_t *info, void *context) {
  if (info->si_addr != &box->high) abort();
  looks++;
  faults += flag_is_high ? box->low != DATA : box->low != 0;
  protect(PROT_READ | PROT_WRITE);
}

void share(struct box *shared, int *flag) {
  box = shared;
  box->low = box->high = 0;
  flag_is_high = flag == &box->high;
  if (is_watching) protect(PROT_READ);
}

void unshare(void) {}

// The extra page keeps this program's own frames out of the one that is protected.
__attribute__((noinline)) static void call_lower(void (*sender)(void), uintptr_t distance) {
  void *gap = alloca(page_size + distance);
  __asm__ volatile("" ::"r"(gap) : "memory");
  sender();
  __asm__ volatile("" ::"r"(gap) : "memory");
}

int main(void) {
  page_size = sysconf(_SC_PAGESIZE);
  sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = look, .sa_flags = SA_SIGINFO}, 0);
  int count = 0;
  for (; senders[count]; count++) {
    is_watching = 0;
    call_lower(senders[count], 0);
    is_watching = 1;
    call_lower(senders[count], (uintptr_t)&box->high % page_size & -16);
  }
  printf("%d of %d senders were seen, and %d stored out of order\n", looks, count, faults);
  return looks != count || faults;
}
