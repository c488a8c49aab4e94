#include <sys/epoll.h>

NATIVE(epoll_ctl); NATIVE(epoll_wait); NATIVE(epoll_pwait);

/* On x86 an event's data follows its mask at once. */
enum { PACKED_EVENT_BYTES = 12 };
FOLDED bool has_packed_events(void) { return machine == X86_64 || machine == I386; }

int WRAP(epoll_ctl)(int set, int operation, int file, struct epoll_event *event) {
  if (!has_packed_events() || !event || operation == EPOLL_CTL_DEL)
    return __native_epoll_ctl(set, operation, file, event);
  struct epoll_event native;
  FIELD(uint32_t, &native, 0) = event->events, FIELD(uint64_t, &native, 4) = event->data.u64;
  return __native_epoll_ctl(set, operation, file, &native);
}

/* From the last to the first, so that none is overwritten before it is read. */
static int unpack_events(int count, struct epoll_event *events) {
  for (int i = count - 1; has_packed_events() && i >= 0; i--) {
    uint32_t mask = FIELD(uint32_t, events, (size_t)i * PACKED_EVENT_BYTES);
    uint64_t data = FIELD(uint64_t, events, (size_t)i * PACKED_EVENT_BYTES + 4);
    events[i].events = mask, events[i].data.u64 = data;
  }
  return count;
}

int WRAP(epoll_wait)(int set, struct epoll_event *events, int most, int timeout) {
  return unpack_events(__native_epoll_wait(set, events, most, timeout), events);
}

int WRAP(epoll_pwait)(int set, struct epoll_event *events, int most, int timeout, const sigset_t *mask) {
  return unpack_events(__native_epoll_pwait(set, events, most, timeout, mask), events);
}
