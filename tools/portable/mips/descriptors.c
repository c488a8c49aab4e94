/* The flags and commands of file descriptors. */
#include <fcntl.h>
#include <mqueue.h>
#include <poll.h>
#include <semaphore.h>
#include <spawn.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

TRANSLATION(open_flags, move_flags, OPEN_FLAGS)
TRANSLATION(event_flags, move_flags, EVENT_FLAGS)
TRANSLATION(map_flags, move_flags, MAP_FLAGS)
TRANSLATION(poll_events, move_flags, POLL_EVENTS)

/* The support library swaps two pairs of bits for ARM, for the next four functions only. This swaps them again. */
static int swap_for_arm(int flags) { return (flags & ~0740000) | (flags >> 2 & 0140000) | (flags & 0140000) << 2; }
static int flags_from_arm(int flags) { return open_flags(MIPS, swap_for_arm(flags)); }

/* The support library always passes it. */
#define LAST_ARGUMENT(T, name, after) \
  va_list list; \
  va_start(list, after); \
  T name = va_arg(list, T); \
  va_end(list);

int open64(const char *, int, ...), openat64(int, const char *, int, ...), fcntl64(int, int, ...), mkostemp64(char *, int);
int eventfd(unsigned, int);
void *mmap64(void *, size_t, int, int, int, off_t);

int ADAPT(open64)(const char *path, int flags, ...) {
  LAST_ARGUMENT(mode_t, mode, flags)
  return open64(path, flags_from_arm(flags), mode);
}

int ADAPT(openat64)(int folder, const char *path, int flags, ...) {
  LAST_ARGUMENT(mode_t, mode, flags)
  return openat64(folder, path, flags_from_arm(flags), mode);
}

int ADAPT(posix_spawn_file_actions_addopen)(posix_spawn_file_actions_t *actions, int file, const char *path, int flags, mode_t mode) {
  return posix_spawn_file_actions_addopen(actions, file, path, flags_from_arm(flags), mode);
}

int ADAPT(fcntl64)(int file, int command, ...) {
  enum { FIRST_OF_LINUX = 1024 };
  static const Pair commands[] = {FILE_COMMANDS(PAIR)};
  LAST_ARGUMENT(long, argument, command)
  if (command == F_SETFL)
    return fcntl64(file, command, flags_from_arm(argument));
  if (command == F_GETFL) {
    int flags = fcntl64(file, command);
    return flags == -1 ? -1 : swap_for_arm(open_flags(PORTABLE, flags));
  }
  if (command <= F_SETFD || (command >= F_OFD_GETLK && command <= F_OFD_SETLKW) || command >= FIRST_OF_LINUX)
    return fcntl64(file, command, argument);
  const int *known = find(commands, COUNT(commands), PORTABLE, command);
  return known ? fcntl64(file, known[MIPS], argument) : fail_with(EINVAL);
}

int ADAPT(pipe2)(int *ends, int flags) { return pipe2(ends, open_flags(MIPS, flags)); }
int ADAPT(mkostemp64)(char *pattern, int flags) { return mkostemp64(pattern, open_flags(MIPS, flags)); }
int ADAPT(posix_openpt)(int flags) { return posix_openpt(open_flags(MIPS, flags)); }
int ADAPT(shm_open)(const char *name, int flags, mode_t mode) { return shm_open(name, open_flags(MIPS, flags), mode); }
int ADAPT(eventfd)(unsigned count, int flags) { return eventfd(count, event_flags(MIPS, flags)); }

#define OPENS_BY_NAME(Result, name, Last) \
  Result ADAPT(name)(const char *path, int flags, ...) { \
    va_list list; \
    va_start(list, flags); \
    mode_t mode = flags & O_CREAT ? va_arg(list, mode_t) : 0; \
    Last last = flags & O_CREAT ? va_arg(list, Last) : 0; \
    va_end(list); \
    return name(path, open_flags(MIPS, flags), mode, last); \
  }
OPENS_BY_NAME(sem_t *, sem_open, unsigned)
OPENS_BY_NAME(mqd_t, mq_open, struct mq_attr *)

static int finish_queue(int outcome, struct mq_attr *out) {
  if (outcome == 0 && out)
    out->mq_flags = open_flags(PORTABLE, out->mq_flags);
  return outcome;
}

int ADAPT(mq_getattr)(mqd_t queue, struct mq_attr *out) { return finish_queue(mq_getattr(queue, out), out); }

int ADAPT(mq_setattr)(mqd_t queue, const struct mq_attr *attributes, struct mq_attr *old) {
  struct mq_attr native = {.mq_flags = attributes ? open_flags(MIPS, attributes->mq_flags) : 0};
  return finish_queue(mq_setattr(queue, attributes ? &native : NULL, old), old);
}

void *ADAPT(mmap64)(void *start, size_t size, int access, int flags, int file, off_t offset) {
  return mmap64(start, size, access, map_flags(MIPS, flags), file, offset);
}

/* The installer reads it too, and refuses a call whose request is a constant that is not here. */
const Pair __sotrim_device_requests[] = {DEVICE_REQUESTS(PAIR)};

int ADAPT(ioctl)(int file, unsigned long request, ...) {
  const int *known = find(__sotrim_device_requests, COUNT(__sotrim_device_requests), PORTABLE, request);
  if (!known)
    return fail_with(ENOTTY);
  LAST_ARGUMENT(void *, argument, request)
  return ioctl(file, known[MIPS], argument);
}

/* MIPS has one bit for POLLOUT and POLLWRNORM, so the answer goes by what was asked. */
static short answered_events(short asked, short native) {
  short answer = native & ~(POLLOUT | MIPS_POLLWRBAND);
  if (native & POLLOUT)
    answer |= asked & (POLLOUT | POLLWRNORM);
  return native & MIPS_POLLWRBAND ? answer | POLLWRBAND : answer;
}

int ADAPT(poll)(struct pollfd *files, nfds_t count, int limit) {
  int asked = 0;
  for (nfds_t i = 0; i < count; i++)
    asked |= files[i].events;
  if (!(asked & (POLLWRNORM | POLLWRBAND)))
    return poll(files, count, limit);
  struct pollfd few[64], *native = count <= COUNT(few) ? few : calloc(count, sizeof *native);
  if (!native)
    return -1;
  for (nfds_t i = 0; i < count; i++)
    native[i] = (struct pollfd){files[i].fd, poll_events(MIPS, files[i].events & ~POLLOUT) | (files[i].events & POLLOUT)};
  int outcome = poll(native, count, limit);
  for (nfds_t i = 0; i < count; i++)
    files[i].revents = answered_events(files[i].events, native[i].revents);
  if (native != few)
    free(native);
  return outcome;
}
