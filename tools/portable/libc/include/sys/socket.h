#pragma once
#include <sotrim/types.h>
#include <sys/types.h>
#include <sys/uio.h>

#define SOCK_STREAM 1
#define SOCK_DGRAM 2
#define SOCK_RAW 3
#define SOCK_SEQPACKET 5
#define SOCK_NONBLOCK 0x800
#define SOCK_CLOEXEC 0x80000
#define AF_UNSPEC 0
#define PF_UNSPEC 0
#define AF_LOCAL 1
#define AF_UNIX 1
#define PF_LOCAL 1
#define PF_UNIX 1
#define AF_INET 2
#define PF_INET 2
#define AF_INET6 10
#define PF_INET6 10
#define SOL_SOCKET 1
#define SO_DEBUG 1
#define SO_REUSEADDR 2
#define SO_TYPE 3
#define SO_ERROR 4
#define SO_DONTROUTE 5
#define SO_BROADCAST 6
#define SO_SNDBUF 7
#define SO_RCVBUF 8
#define SO_KEEPALIVE 9
#define SO_OOBINLINE 10
#define SO_LINGER 13
#define SO_REUSEPORT 15
#define SO_RCVLOWAT 18
#define SO_SNDLOWAT 19
#define SO_RCVTIMEO 20
#define SO_SNDTIMEO 21
#define SO_ACCEPTCONN 30
#define MSG_OOB 1
#define MSG_PEEK 2
#define MSG_DONTROUTE 4
#define MSG_CTRUNC 8
#define MSG_TRUNC 32
#define MSG_DONTWAIT 64
#define MSG_EOR 128
#define MSG_WAITALL 0x100
#define MSG_NOSIGNAL 0x4000
#define SHUT_RD 0
#define SHUT_WR 1
#define SHUT_RDWR 2
#define SCM_RIGHTS 1
#define SOMAXCONN 128

typedef unsigned short sa_family_t;
struct sockaddr { sa_family_t sa_family; char sa_data[14]; };
struct sockaddr_storage { sa_family_t ss_family; char __room[126 - sizeof(long)]; long __alignment; };
struct linger { int l_onoff, l_linger; };
struct cmsghdr { size_t cmsg_len; int cmsg_level, cmsg_type; };
struct msghdr {
  void *msg_name;
  socklen_t msg_namelen;
  struct iovec *msg_iov;
  size_t msg_iovlen;
  void *msg_control;
  size_t msg_controllen;
  int msg_flags;
};

struct cmsghdr *__cmsg_nxthdr(struct msghdr *, struct cmsghdr *);
#define CMSG_ALIGN(length) (((length) + sizeof(long) - 1) & ~(sizeof(long) - 1))
#define CMSG_SPACE(length) (sizeof(struct cmsghdr) + CMSG_ALIGN(length))
#define CMSG_LEN(length) (sizeof(struct cmsghdr) + (length))
#define CMSG_DATA(header) ((unsigned char *)((struct cmsghdr *)(header) + 1))
#define CMSG_FIRSTHDR(message) \
  ((struct cmsghdr *)((message)->msg_controllen >= sizeof(struct cmsghdr) ? (message)->msg_control : NULL))
#define CMSG_NXTHDR(message, header) __cmsg_nxthdr(message, header)

int socket(int, int, int), socketpair(int, int, int, int[2]), listen(int, int), shutdown(int, int), sockatmark(int);
int bind(int, const struct sockaddr *, socklen_t), connect(int, const struct sockaddr *, socklen_t);
int accept(int, struct sockaddr *, socklen_t *), accept4(int, struct sockaddr *, socklen_t *, int);
int getpeername(int, struct sockaddr *, socklen_t *), getsockname(int, struct sockaddr *, socklen_t *);
int getsockopt(int, int, int, void *, socklen_t *), setsockopt(int, int, int, const void *, socklen_t);
ssize_t recv(int, void *, size_t, int), recvfrom(int, void *, size_t, int, struct sockaddr *, socklen_t *);
ssize_t send(int, const void *, size_t, int),
    sendto(int, const void *, size_t, int, const struct sockaddr *, socklen_t);
ssize_t recvmsg(int, struct msghdr *, int), sendmsg(int, const struct msghdr *, int);
