#pragma once
#include <sotrim/types.h>
#include <sys/ipc.h>

#define MSG_NOERROR 0x1000

/* Its layout has no translation, so msgctl can only remove a queue. */
struct msqid_ds;

int msgget(key_t, int), msgsnd(int, const void *, size_t, int), msgctl(int, int, struct msqid_ds *);
ssize_t msgrcv(int, void *, size_t, long, int);
