#pragma once
#include <sotrim/types.h>
#include <sys/ipc.h>

#define SEM_UNDO 0x1000
#define GETPID 11
#define GETVAL 12
#define GETALL 13
#define GETNCNT 14
#define GETZCNT 15
#define SETVAL 16
#define SETALL 17

struct sembuf { unsigned short sem_num; short sem_op, sem_flg; };
/* Its layout has no translation, so there is no IPC_STAT or IPC_SET. */
struct semid_ds;

int semget(key_t, int, int), semop(int, struct sembuf *, size_t), semctl(int, int, int, ...);
