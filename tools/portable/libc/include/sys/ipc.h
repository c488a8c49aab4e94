#pragma once
#include <sotrim/types.h>

#define IPC_PRIVATE 0
#define IPC_RMID 0
#define IPC_CREAT 0x200
#define IPC_EXCL 0x400
#define IPC_NOWAIT 0x800

key_t ftok(const char *, int);
