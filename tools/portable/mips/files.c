/* The status of files. */
#include <ftw.h>

/* ARM's stat64, from which the support library reads. */
typedef struct {
  uint64_t device;
  uint32_t unused1, short_inode, mode, links, user, group;
  uint64_t special_device, unused2;
  int64_t size;
  int32_t block_size;
  int64_t blocks;
  struct timespec times[3];
  uint64_t inode;
} ArmStat;
_Static_assert(sizeof(ArmStat) == 104, "as on ARM");

static int finish_stat(int outcome, ArmStat *out, const MipsStat *in) {
  if (outcome == 0)
    *out = (ArmStat){
        .device = in->device, .inode = in->inode, .short_inode = in->inode, .mode = in->mode, .links = in->links,
        .user = in->user, .group = in->group, .special_device = in->special_device, .size = in->size,
        .block_size = in->block_size, .blocks = in->blocks, .times = {in->times[0], in->times[1], in->times[2]}};
  return outcome;
}

int stat64(const char *, MipsStat *), lstat64(const char *, MipsStat *), fstat64(int, MipsStat *);
int fstatat64(int, const char *, MipsStat *, int);

#define STAT(call) \
  MipsStat in; \
  return finish_stat(call, out, &in);
int ADAPT(stat64)(const char *path, ArmStat *out) { STAT(stat64(path, &in)) }
int ADAPT(lstat64)(const char *path, ArmStat *out) { STAT(lstat64(path, &in)) }
int ADAPT(fstat64)(int file, ArmStat *out) { STAT(fstat64(file, &in)) }
int ADAPT(fstatat64)(int folder, const char *path, ArmStat *out, int flags) { STAT(fstatat64(folder, path, &in, flags)) }

/* The walk gives its callback no context, and a callback may start another walk. */
typedef int (*Visitor)(const char *, const ArmStat *, int, struct FTW *);
static _Thread_local Visitor visitor;
int nftw64(const char *, int (*)(const char *, const MipsStat *, int, struct FTW *), int, int);

static int visit(const char *path, const MipsStat *native, int kind, struct FTW *place) {
  ArmStat status = {0};
  finish_stat(kind == FTW_NS, &status, native);
  return visitor(path, &status, kind, place);
}

int ADAPT(nftw64)(const char *root, Visitor callback, int files, int flags) {
  Visitor outer = visitor;
  visitor = callback;
  int outcome = nftw64(root, visit, files, flags);
  visitor = outer;
  return outcome;
}
