#pragma once
#include <sotrim/types.h>
#include <signal.h>
#include <sotrim/status.h>

#define WSTOPPED 2
#define WEXITED 4
#define WCONTINUED 8
#define WNOWAIT 0x1000000

typedef enum { P_ALL, P_PID, P_PGID } idtype_t;

pid_t wait(int *), waitpid(pid_t, int *, int);
int waitid(idtype_t, id_t, siginfo_t *, int);
