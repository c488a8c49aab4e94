/* x86's values of constants that the portable headers need not name. libc may still hand them out, the support library
   may pass them, and a source may define them itself. */
#pragma once

#define __O_LARGEFILE 0x8000
#define F_GETLK64 12
#define F_SETLK64 13
#define F_SETLKW64 14
#define F_OFD_GETLK 36
#define F_OFD_SETLKW 38
#define O_ASYNC 0x2000
#define O_DIRECT 0x4000
#define EFD_NONBLOCK 0x800
#define MAP_GROWSDOWN 0x100
#define MAP_LOCKED 0x2000
#define MAP_NONBLOCK 0x10000
#define MAP_HUGETLB 0x40000
#define RLIMIT_RSS 5
#define RLIMIT_NPROC 6
#define RLIMIT_MEMLOCK 8
#define PR_SET_PDEATHSIG 1
#define PR_GET_PDEATHSIG 2
#define FLUSHO 0x1000
#define VEOL2 16
