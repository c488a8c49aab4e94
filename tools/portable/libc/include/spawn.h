#pragma once
#include <sotrim/types.h>
#include <sched.h>

#define POSIX_SPAWN_RESETIDS 1
#define POSIX_SPAWN_SETPGROUP 2
#define POSIX_SPAWN_SETSIGDEF 4
#define POSIX_SPAWN_SETSIGMASK 8
#define POSIX_SPAWN_SETSCHEDPARAM 16
#define POSIX_SPAWN_SETSCHEDULER 32

__STORAGE(posix_spawnattr_t, 336, 336);
__STORAGE(posix_spawn_file_actions_t, 76, 80);

int posix_spawn(pid_t *, const char *, const posix_spawn_file_actions_t *, const posix_spawnattr_t *, char *const *,
    char *const *);
int posix_spawnp(pid_t *, const char *, const posix_spawn_file_actions_t *, const posix_spawnattr_t *, char *const *,
    char *const *);
int posix_spawn_file_actions_init(posix_spawn_file_actions_t *),
    posix_spawn_file_actions_destroy(posix_spawn_file_actions_t *);
int posix_spawn_file_actions_addclose(posix_spawn_file_actions_t *, int);
int posix_spawn_file_actions_adddup2(posix_spawn_file_actions_t *, int, int);
int posix_spawn_file_actions_addopen(posix_spawn_file_actions_t *, int, const char *, int, mode_t);
int posix_spawnattr_init(posix_spawnattr_t *), posix_spawnattr_destroy(posix_spawnattr_t *);

#define __SPAWN_ATTRIBUTE(name, type, given) \
  int posix_spawnattr_get##name(const posix_spawnattr_t *, type *), \
    posix_spawnattr_set##name(posix_spawnattr_t *, given);
__SPAWN_ATTRIBUTE(flags, short, short) __SPAWN_ATTRIBUTE(pgroup, pid_t, pid_t) __SPAWN_ATTRIBUTE(schedpolicy, int, int)
__SPAWN_ATTRIBUTE(schedparam, struct sched_param, const struct sched_param *)
__SPAWN_ATTRIBUTE(sigdefault, sigset_t, const sigset_t *) __SPAWN_ATTRIBUTE(sigmask, sigset_t, const sigset_t *)
