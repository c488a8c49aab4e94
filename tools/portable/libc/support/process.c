#include <assert.h>
#include <dlfcn.h>
#include <pthread.h>
#include <pwd.h>
#include <signal.h>

__NORETURN void __native___assert2(const char *, int, const char *, const char *);
NATIVE(__assert_fail);

__NORETURN void WRAP(__assert_fail)(const char *claim, const char *file, unsigned line, const char *function) {
  if (android)
    __native___assert2(file, line, function, claim);
  __native___assert_fail(claim, file, line, function);
}

/* Each library has these to itself, so that its handlers go when it is unloaded. The installer defines the handle. */
extern __attribute__((visibility("hidden"))) void *__dso_handle;
int __cxa_atexit(void (*)(void *), void *, void *), __cxa_at_quick_exit(void (*)(void), void *);
int __register_atfork(void (*)(void), void (*)(void), void (*)(void), void *);
NATIVE(at_quick_exit); NATIVE(pthread_atfork);

int WRAP(atexit)(void (*handler)(void)) { return __cxa_atexit((void (*)(void *))handler, NULL, &__dso_handle); }

int WRAP(at_quick_exit)(void (*handler)(void)) {
  return android ? __native_at_quick_exit(handler) : __cxa_at_quick_exit(handler, &__dso_handle);
}

int WRAP(pthread_atfork)(void (*prepare)(void), void (*parent)(void), void (*child)(void)) {
  if (android && android < 23)
    return __native_pthread_atfork(prepare, parent, child);
  return __register_atfork(prepare, parent, child, &__dso_handle);
}

NATIVE(sigaction);

/* glibc has the portable layout. bionic's mask is one word, and on 64-bit targets its flags come first. */
int WRAP(sigaction)(int number, const struct sigaction *action, struct sigaction *old) {
  if (!android)
    return __native_sigaction(number, action, old);
  enum { HANDLER = IS_WIDE, MASK, FLAGS = IS_WIDE ? 0 : 2 };
  unsigned long in[4] = {0}, out[4];
  if (action)
    in[HANDLER] = (unsigned long)action->sa_handler, in[MASK] = action->sa_mask.__words[0], in[FLAGS] = action->sa_flags;
  int outcome = __native_sigaction(number, action ? (struct sigaction *)in : NULL, (struct sigaction *)out);
  if (outcome == 0 && old)
    *old = (struct sigaction){.sa_handler = (sighandler_t)out[HANDLER], .sa_mask = {{out[MASK]}}, .sa_flags = out[FLAGS]};
  return outcome;
}

FOLDED bool is_narrow_bionic(void) { return android && !IS_WIDE; }

NATIVE(dlopen); NATIVE(dlsym);

void *WRAP(dlopen)(const char *path, int flags) {
  if (is_narrow_bionic())
    flags = (flags & ~(RTLD_NOW | RTLD_GLOBAL)) | MOVE_FLAG(flags, RTLD_GLOBAL, 2);
  return __native_dlopen(path, flags);
}

void *WRAP(dlsym)(void *library, const char *name) {
  if (is_narrow_bionic() && (library == RTLD_DEFAULT || library == RTLD_NEXT))
    library = (void *)((long)library - 1);
  /* The loader goes by the caller's address, so this must not become a jump. */
  void *volatile found = __native_dlsym(library, name);
  return found;
}

/* On 32-bit targets bionic has no pw_gecos, so the last two fields stand one place early. */
static struct passwd *adopt_user(struct passwd *out, const struct passwd *native) {
  char *folder = native->pw_gecos, *shell = native->pw_dir;
  *out = (struct passwd){native->pw_name, native->pw_passwd, native->pw_uid, native->pw_gid, "", folder, shell};
  return out;
}

static struct passwd *user(struct passwd *native) {
  static struct passwd last;
  return is_narrow_bionic() && native ? adopt_user(&last, native) : native;
}

NATIVE(getpwuid); NATIVE(getpwnam); NATIVE(getpwent);
struct passwd *WRAP(getpwuid)(uid_t id) { return user(__native_getpwuid(id)); }
struct passwd *WRAP(getpwnam)(const char *name) { return user(__native_getpwnam(name)); }
struct passwd *WRAP(getpwent)(void) { return user(__native_getpwent()); }

#define FIND_USER(name, Key) \
  NATIVE(name); \
  int WRAP(name)(Key key, struct passwd *entry, char *room, size_t size, struct passwd **found) { \
    int error = __native_##name(key, entry, room, size, found); \
    if (is_narrow_bionic() && !error && *found) \
      adopt_user(entry, entry); \
    return error; \
  }
FIND_USER(getpwuid_r, uid_t)
FIND_USER(getpwnam_r, const char *)
