#pragma once
#include <sotrim/types.h>
#include <fcntl.h>

#define SEM_FAILED ((sem_t *)0)

__STORAGE(sem_t, 16, 32);

sem_t *sem_open(const char *, int, ...);
int sem_init(sem_t *, int, unsigned), sem_destroy(sem_t *), sem_close(sem_t *), sem_unlink(const char *),
    sem_post(sem_t *);
int sem_wait(sem_t *), sem_trywait(sem_t *), sem_timedwait(sem_t *, const struct timespec *),
    sem_getvalue(sem_t *, int *);
