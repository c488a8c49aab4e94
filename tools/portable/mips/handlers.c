/* Signal handlers. Each side calls the other's through a relay, which translates the arguments.

   A relay serves one handler for good. So either side may keep the address that it was given, to restore it or to pass
   a signal on to it, and a signal that arrives meanwhile finds no half-made change. */
#include <unistd.h>

TRANSLATION(action_flags, move_flags, ACTION_FLAGS)

typedef void (*Handler)(int, void *, void *);
typedef struct { _Atomic(void *) handler; Side side; bool takes_info; } Binding;

enum { RELAY_COUNT = 64 };
static Binding bindings[RELAY_COUNT];
static _Atomic unsigned bindings_taken;

__attribute__((noinline)) static void relay(int number, void *info, void *context, const Binding *to) {
  Handler handler = to->handler;
  number = signal_number(to->side, number);
  if (!to->takes_info || !info) {
    handler(number, info, context);
  } else if (to->side == PORTABLE) {
    siginfo_t translated = portable_info(info);
    handler(number, &translated, context);
  } else {
    MipsInfo translated = mips_info(info);
    handler(number, &translated, context);
  }
}

#define EIGHT(X, high) X(high##0) X(high##1) X(high##2) X(high##3) X(high##4) X(high##5) X(high##6) X(high##7)
#define EACH_RELAY(X) EIGHT(X, 00) EIGHT(X, 01) EIGHT(X, 02) EIGHT(X, 03) EIGHT(X, 04) EIGHT(X, 05) EIGHT(X, 06) EIGHT(X, 07)
#define DEFINE_RELAY(octal) \
  static void relay_##octal(int number, void *info, void *context) { relay(number, info, context, &bindings[octal]); }
#define LIST_RELAY(octal) relay_##octal,
EACH_RELAY(DEFINE_RELAY)
static const Handler relays[RELAY_COUNT] = {EACH_RELAY(LIST_RELAY)};

/* What `caller` may call in place of the other side's handler. It takes no lock, since a handler may call signal. */
static void *handler_for(Side caller, void *handler, bool takes_info) {
  if (handler == SIG_DFL || handler == SIG_IGN || handler == SIG_HOLD || handler == SIG_ERR)
    return handler;
  for (unsigned i = 0; i < RELAY_COUNT; i++) {
    if (handler == relays[i])
      return bindings[i].side == caller ? bindings[i].handler : handler;
    if (bindings[i].handler == handler && bindings[i].side != caller && bindings[i].takes_info == takes_info)
      return relays[i];
  }
  unsigned next = bindings_taken++;
  if (next >= RELAY_COUNT) {
    static const char message[] = "a portable library for MIPS has used more than 64 different signal handlers\n";
    write(STDERR_FILENO, message, sizeof message - 1);
    abort();
  }
  bindings[next].side = !caller, bindings[next].takes_info = takes_info;
  bindings[next].handler = handler;
  return relays[next];
}

#define SETS_HANDLER(name) \
  sighandler_t ADAPT(name)(int number, sighandler_t handler) { \
    return handler_for(PORTABLE, name(signal_number(MIPS, number), handler_for(MIPS, handler, false)), false); \
  }
SETS_HANDLER(signal)
SETS_HANDLER(sigset)

int ADAPT(sigaction)(int number, const struct sigaction *action, struct sigaction *old) {
  MipsAction in, out = {0};
  if (action) {
    void *handler = handler_for(MIPS, action->sa_handler, action->sa_flags & SA_SIGINFO);
    in = (MipsAction){action_flags(MIPS, action->sa_flags), handler, action->sa_mask};
  }
  int outcome = sigaction(signal_number(MIPS, number), action ? (struct sigaction *)&in : NULL, (struct sigaction *)&out);
  if (outcome == 0 && old) {
    void *handler = handler_for(PORTABLE, out.handler, out.flags & MIPS_SA_SIGINFO);
    *old = (struct sigaction){.sa_handler = handler, .sa_mask = out.mask, .sa_flags = action_flags(PORTABLE, out.flags)};
  }
  return outcome;
}
