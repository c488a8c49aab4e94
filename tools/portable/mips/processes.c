/* Children, limits and the loader. */
#include <dlfcn.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>

TRANSLATION(resource_number, renumber, RESOURCES)
TRANSLATION(loader_flags, move_flags, LOADER_FLAGS)

static int portable_status(int status) {
  if (status == -1)
    return status;
  if (WIFSTOPPED(status))
    return (status & ~0xff00) | signal_number(PORTABLE, WSTOPSIG(status)) << 8;
  return WIFSIGNALED(status) ? (status & ~0x7f) | signal_number(PORTABLE, WTERMSIG(status)) : status;
}

static pid_t finish_wait(pid_t child, int *status) {
  if (child > 0 && status)
    *status = portable_status(*status);
  return child;
}

pid_t ADAPT(wait)(int *status) { return finish_wait(wait(status), status); }
pid_t ADAPT(waitpid)(pid_t child, int *status, int options) { return finish_wait(waitpid(child, status, options), status); }
int ADAPT(system)(const char *command) { return portable_status(system(command)); }
int ADAPT(pclose)(FILE *stream) { return portable_status(pclose(stream)); }

int ADAPT(waitid)(idtype_t kind, id_t id, siginfo_t *info, int options) {
  int outcome = waitid(kind, id, info, options);
  if (outcome == 0 && info)
    *info = portable_info(info);
  return outcome;
}

int prctl(int, ...);

/* Like glibc's, it reads four arguments whatever the option. */
int ADAPT(prctl)(int option, ...) {
  unsigned long words[4];
  va_list list;
  va_start(list, option);
  for (unsigned i = 0; i < COUNT(words); i++)
    words[i] = va_arg(list, unsigned long);
  va_end(list);
  if (option == PR_SET_PDEATHSIG)
    words[0] = signal_number(MIPS, words[0]);
  int outcome = prctl(option, words[0], words[1], words[2], words[3]);
  if (outcome == 0 && option == PR_GET_PDEATHSIG)
    *(int *)words[0] = signal_number(PORTABLE, *(int *)words[0]);
  return outcome;
}

/* MIPS's narrow limits end at 2 GiB, where the portable ones end at 4. */
typedef struct { uint64_t soft, hard; } WideLimit;
int getrlimit64(int, WideLimit *), setrlimit64(int, const WideLimit *);

static rlim_t narrow_limit(uint64_t limit) { return limit < RLIM_INFINITY ? limit : RLIM_INFINITY; }
static uint64_t wide_limit(rlim_t limit) { return limit == RLIM_INFINITY ? UINT64_MAX : limit; }

int ADAPT(getrlimit)(int resource, struct rlimit *out) {
  WideLimit limit;
  int outcome = getrlimit64(resource_number(MIPS, resource), &limit);
  if (outcome == 0)
    *out = (struct rlimit){narrow_limit(limit.soft), narrow_limit(limit.hard)};
  return outcome;
}

int ADAPT(setrlimit)(int resource, const struct rlimit *limit) {
  return setrlimit64(resource_number(MIPS, resource), &(WideLimit){wide_limit(limit->rlim_cur), wide_limit(limit->rlim_max)});
}

void *ADAPT(dlopen)(const char *path, int flags) { return dlopen(path, loader_flags(MIPS, flags)); }
