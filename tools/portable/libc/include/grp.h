#pragma once
#include <sotrim/types.h>

struct group { char *gr_name, *gr_passwd; gid_t gr_gid; char **gr_mem; };

struct group *getgrgid(gid_t), *getgrnam(const char *), *getgrent(void);
int getgrgid_r(gid_t, struct group *, char *, size_t, struct group **);
int getgrnam_r(const char *, struct group *, char *, size_t, struct group **);
void setgrent(void), endgrent(void);
