#include <netdb.h>
#include <sys/statvfs.h>

static int wrong_fields(const struct statvfs *s) {
  unsigned long long fields[] = {s->f_bsize, s->f_frsize, s->f_blocks, s->f_bfree, s->f_bavail, s->f_files,
                                 s->f_ffree, s->f_favail, s->f_fsid,   s->f_flag,  s->f_namemax};
  int wrong = 0;
  for (unsigned i = 0; i < 11; i++)
    wrong += fields[i] != 0xf0000000 + i;
  return wrong;
}

/* Returns 0 if all is well. The lower half of `size` is 64. */
int check(unsigned long long size) {
  struct statvfs by_path, by_file;
  char host[64], service[32];
  if (statvfs(".", &by_path) || fstatvfs(7, &by_file) || statvfs("absent", &by_path) != -1)
    return -1;
  int error = getnameinfo(0, 0, host, size, service, sizeof service, NI_NUMERICHOST);
  return wrong_fields(&by_path) + wrong_fields(&by_file) + (error ? 100 : 0);
}
