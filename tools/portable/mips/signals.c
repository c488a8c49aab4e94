/* Signal numbers. A sigset_t always holds MIPS's, so only the functions that look inside one translate. */
#include <mqueue.h>
#include <time.h>

TRANSLATION(signal_number, renumber, SIGNALS)
TRANSLATION(signal_code, renumber, SIGNAL_CODES)
TRANSLATION(mask_change, renumber, MASK_CHANGES)

static bool names_childs_signal(const siginfo_t *info) { return info->si_signo == SIGCHLD && info->si_code > CLD_EXITED; }

static siginfo_t portable_info(const void *from) {
  MipsInfo native;
  siginfo_t info;
  memcpy(&native, from, sizeof native), memcpy(&info, from, sizeof info);
  info.si_signo = signal_number(PORTABLE, native.number);
  info.si_code = signal_code(PORTABLE, native.code);
  info.si_errno = error_number(PORTABLE, native.error);
  if (names_childs_signal(&info))
    info.si_status = signal_number(PORTABLE, info.si_status);
  return info;
}

static MipsInfo mips_info(const siginfo_t *from) {
  siginfo_t info = *from;
  if (names_childs_signal(&info))
    info.si_status = signal_number(MIPS, info.si_status);
  MipsInfo native;
  memcpy(&native, &info, sizeof native);
  native.number = signal_number(MIPS, info.si_signo);
  native.code = signal_code(MIPS, info.si_code);
  native.error = error_number(MIPS, info.si_errno);
  return native;
}

int __xpg_sigpause(int);

#define TAKES_SIGNAL(Result, name) \
  Result ADAPT(name)(int number) { return name(signal_number(MIPS, number)); }
TAKES_SIGNAL(int, raise)
TAKES_SIGNAL(int, sighold)
TAKES_SIGNAL(int, sigignore)
TAKES_SIGNAL(int, sigrelse)
TAKES_SIGNAL(int, __xpg_sigpause)
TAKES_SIGNAL(char *, strsignal)

#define TAKES_SIGNAL_SECOND(name, First) \
  int ADAPT(name)(First first, int number) { return name(first, signal_number(MIPS, number)); }
TAKES_SIGNAL_SECOND(kill, pid_t)
TAKES_SIGNAL_SECOND(killpg, pid_t)
TAKES_SIGNAL_SECOND(sigaddset, sigset_t *)
TAKES_SIGNAL_SECOND(sigdelset, sigset_t *)
TAKES_SIGNAL_SECOND(sigismember, const sigset_t *)
TAKES_SIGNAL_SECOND(pthread_kill, pthread_t)

int ADAPT(sigqueue)(pid_t process, int number, union sigval value) { return sigqueue(process, signal_number(MIPS, number), value); }
int ADAPT(siginterrupt)(int number, int interrupts) { return siginterrupt(signal_number(MIPS, number), interrupts); }
void ADAPT(psignal)(int number, const char *prefix) { psignal(signal_number(MIPS, number), prefix); }

void ADAPT(psiginfo)(const siginfo_t *info, const char *prefix) {
  MipsInfo native = mips_info(info);
  psiginfo((siginfo_t *)&native, prefix);
}

/* MIPS has 127 signals, but a library's tables have room for NSIG. */
int ADAPT(__libc_current_sigrtmax)(void) { return SIGRTMAX < NSIG ? SIGRTMAX : NSIG - 1; }

int ADAPT(sigprocmask)(int change, const sigset_t *set, sigset_t *old) { return sigprocmask(mask_change(MIPS, change), set, old); }

int ADAPT(pthread_sigmask)(int change, const sigset_t *set, sigset_t *old) {
  return pthread_sigmask(mask_change(MIPS, change), set, old);
}

int ADAPT(sigwait)(const sigset_t *set, int *number) {
  int error = sigwait(set, number);
  if (!error)
    *number = signal_number(PORTABLE, *number);
  return error;
}

static int finish_waiting(int number, siginfo_t *info) {
  if (number > 0 && info)
    *info = portable_info(info);
  return signal_number(PORTABLE, number);
}

int ADAPT(sigwaitinfo)(const sigset_t *set, siginfo_t *info) { return finish_waiting(sigwaitinfo(set, info), info); }

int ADAPT(sigtimedwait)(const sigset_t *set, siginfo_t *info, const struct timespec *limit) {
  return finish_waiting(sigtimedwait(set, info, limit), info);
}

int ADAPT(sigaltstack)(const stack_t *stack, stack_t *old) {
  MipsStack in, out;
  if (stack)
    in = (MipsStack){stack->ss_sp, stack->ss_size, stack->ss_flags};
  int outcome = sigaltstack(stack ? (stack_t *)&in : NULL, (stack_t *)&out);
  if (outcome == 0 && old)
    *old = (stack_t){.ss_sp = out.start, .ss_flags = out.flags, .ss_size = out.size};
  return outcome;
}

static struct sigevent *mips_event(const struct sigevent *event, struct sigevent *room) {
  if (!event)
    return NULL;
  *room = *event;
  if (event->sigev_notify != SIGEV_NONE && event->sigev_notify != SIGEV_THREAD)
    room->sigev_signo = signal_number(MIPS, event->sigev_signo);
  return room;
}

int ADAPT(timer_create)(clockid_t clock, struct sigevent *event, timer_t *out) {
  struct sigevent room;
  return timer_create(clock, mips_event(event, &room), out);
}

int ADAPT(mq_notify)(mqd_t queue, const struct sigevent *event) {
  struct sigevent room;
  return mq_notify(queue, mips_event(event, &room));
}
