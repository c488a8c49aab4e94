/* Calls what Android's code takes from Linux. Any right build prints the same. */
#define _GNU_SOURCE
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <unistd.h>

static int holds_this_code(struct dl_phdr_info *file, size_t size, void *unused) {
  for (int i = 0; i < file->dlpi_phnum; i++) {
    const ElfW(Phdr) *segment = &file->dlpi_phdr[i];
    if (segment->p_type == PT_LOAD && (ElfW(Addr))holds_this_code - file->dlpi_addr - segment->p_vaddr < segment->p_memsz)
      return segment->p_flags & PF_X && strstr(file->dlpi_name, "libsubject");
  }
  return 0;
}

int run(void) {
  int set = epoll_create1(EPOLL_CLOEXEC), files[3];
  for (int i = 0; i < 3; i++) {
    files[i] = eventfd(i + 1, EFD_NONBLOCK);
    epoll_ctl(set, EPOLL_CTL_ADD, files[i], &(struct epoll_event){EPOLLIN, {.u64 = 0x1234567800000000 + i}});
  }
  struct epoll_event ready[4];
  int count = epoll_wait(set, ready, 4, 0);
  for (int i = 0; i < count; i++) {
    eventfd_t value;
    eventfd_read(files[ready[i].data.u64 & 3], &value);
    printf("%x %llx %d, ", ready[i].events, (unsigned long long)ready[i].data.u64, (int)value);
  }
  char name[16];
  prctl(PR_SET_NAME, "tour"), prctl(PR_GET_NAME, name);
  printf("%d %d %d %s ", epoll_pwait(set, ready, 4, 0, NULL), epoll_ctl(set, EPOLL_CTL_DEL, files[0], NULL),
         eventfd_read(files[0], &(eventfd_t){0}), name);
  printf("%d ", getauxval(AT_PAGESZ) == getpagesize());
  return dl_iterate_phdr(holds_this_code, NULL);
}
