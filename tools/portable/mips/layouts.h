/* The structs that glibc lays out otherwise for MIPS than for ARM. tests/portable/mips_headers.rs checks them. */
#pragma once

typedef struct {
  unsigned long device, unused1[3];
  unsigned long long inode;
  unsigned mode, links, user, group;
  unsigned long special_device, unused2[3];
  long long size;
  struct timespec times[3];
  long block_size, unused3;
  long long blocks;
  long unused4[14];
} MipsStat;

typedef struct { int flags; void *handler; sigset_t mask; void *unused[2]; } MipsAction;
typedef struct { void *start; size_t size; int flags; } MipsStack;
/* The rest is laid out as in the portable siginfo_t. */
typedef struct { int number, code, error, rest[29]; } MipsInfo;
