// Compiles, with MIPS's own headers, only if the adapter's numbers and layouts are theirs.
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stddef.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <termios.h>

#include "layouts.h"
#include "numbers.h"

#define SAME_NUMBER(name, value) _Static_assert(name == value, #name);
ALL_NUMBERS(SAME_NUMBER)

#define SAME_SIZE(Native, Own) _Static_assert(sizeof(Native) == sizeof(Own), #Own);
#define SAME_MEMBER(Native, Own, native, own) \
    _Static_assert(offsetof(Native, native) == offsetof(Own, own) && sizeof((Native){0}.native) == sizeof((Own){0}.own), #native);

#define STAT(native, own) SAME_MEMBER(struct stat64, MipsStat, native, own)
SAME_SIZE(struct stat64, MipsStat)
STAT(st_dev, device) STAT(st_ino, inode) STAT(st_mode, mode) STAT(st_nlink, links) STAT(st_uid, user) STAT(st_gid, group)
STAT(st_rdev, special_device) STAT(st_size, size) STAT(st_blksize, block_size) STAT(st_blocks, blocks)
STAT(st_atim, times[0]) STAT(st_mtim, times[1]) STAT(st_ctim, times[2])

#define ACTION(native, own) SAME_MEMBER(struct sigaction, MipsAction, native, own)
SAME_SIZE(struct sigaction, MipsAction)
ACTION(sa_flags, flags) ACTION(sa_handler, handler) ACTION(sa_mask, mask)

#define STACK(native, own) SAME_MEMBER(stack_t, MipsStack, native, own)
SAME_SIZE(stack_t, MipsStack)
STACK(ss_sp, start) STACK(ss_size, size) STACK(ss_flags, flags)

#define INFO(native, own) SAME_MEMBER(siginfo_t, MipsInfo, native, own)
SAME_SIZE(siginfo_t, MipsInfo)
INFO(si_signo, number) INFO(si_code, code) INFO(si_errno, error) INFO(si_pid, rest[0])
