#pragma once
#include <sotrim/types.h>
#include <sys/ipc.h>

#define SHM_RDONLY 0x1000
#define SHM_RND 0x2000

/* Its layout has no translation, so shmctl can only remove a segment. */
struct shmid_ds;

int shmget(key_t, size_t, int), shmdt(const void *), shmctl(int, int, struct shmid_ds *);
void *shmat(int, const void *, int);
