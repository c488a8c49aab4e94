#pragma once
#include <sotrim/types.h>

#define S_IFIFO 010000
#define S_IFCHR 020000
#define S_IFDIR 040000
#define S_IFBLK 060000
#define S_IFREG 0100000
#define S_IFLNK 0120000
#define S_IFSOCK 0140000
#define S_IFMT 0170000
#define S_ISVTX 01000
#define S_ISGID 02000
#define S_ISUID 04000
#define S_IRWXO 07
#define S_IRWXG 070
#define S_IRWXU 0700
#define S_IXOTH 01
#define S_IWOTH 02
#define S_IROTH 04
#define S_IXGRP 010
#define S_IWGRP 020
#define S_IRGRP 040
#define S_IXUSR 0100
#define S_IWUSR 0200
#define S_IRUSR 0400
#define UTIME_OMIT 0x3ffffffe
#define UTIME_NOW 0x3fffffff
#define S_ISSOCK(mode) (((mode) & S_IFMT) == S_IFSOCK)
#define S_ISLNK(mode) (((mode) & S_IFMT) == S_IFLNK)
#define S_ISREG(mode) (((mode) & S_IFMT) == S_IFREG)
#define S_ISBLK(mode) (((mode) & S_IFMT) == S_IFBLK)
#define S_ISDIR(mode) (((mode) & S_IFMT) == S_IFDIR)
#define S_ISCHR(mode) (((mode) & S_IFMT) == S_IFCHR)
#define S_ISFIFO(mode) (((mode) & S_IFMT) == S_IFIFO)

struct stat {
  dev_t st_dev;
  ino_t st_ino;
  dev_t st_rdev;
  off_t st_size;
  blkcnt_t st_blocks;
  mode_t st_mode;
  uid_t st_uid;
  gid_t st_gid;
  nlink_t st_nlink;
  blksize_t st_blksize;
  struct timespec st_atim, st_mtim, st_ctim;
} __attribute__((__aligned__(8)));
__OWN_STRUCT(stat);
#define st_atime st_atim.tv_sec
#define st_mtime st_mtim.tv_sec
#define st_ctime st_ctim.tv_sec

int stat(const char *, struct stat *), lstat(const char *, struct stat *), fstat(int, struct stat *);
int fstatat(int, const char *, struct stat *, int);
int chmod(const char *, mode_t), fchmod(int, mode_t), fchmodat(int, const char *, mode_t, int);
int mkdir(const char *, mode_t), mkdirat(int, const char *, mode_t), mkfifo(const char *, mode_t);
int mkfifoat(int, const char *, mode_t), mknod(const char *, mode_t, dev_t), mknodat(int, const char *, mode_t, dev_t);
int futimens(int, const struct timespec[2]), utimensat(int, const char *, const struct timespec[2], int);
mode_t umask(mode_t);
