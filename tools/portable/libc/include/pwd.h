#pragma once
#include <sotrim/types.h>

struct passwd { char *pw_name, *pw_passwd; uid_t pw_uid; gid_t pw_gid; char *pw_gecos, *pw_dir, *pw_shell; };
__OWN_STRUCT(passwd);

struct passwd *getpwuid(uid_t), *getpwnam(const char *), *getpwent(void);
int getpwuid_r(uid_t, struct passwd *, char *, size_t, struct passwd **);
int getpwnam_r(const char *, struct passwd *, char *, size_t, struct passwd **);
void setpwent(void), endpwent(void);
