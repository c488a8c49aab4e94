#pragma once
#include <sotrim/types.h>
#include <netinet/in.h>

#define AI_PASSIVE 1
#define AI_CANONNAME 2
#define AI_NUMERICHOST 4
#define AI_V4MAPPED 8
#define AI_ALL 16
#define AI_ADDRCONFIG 32
#define AI_NUMERICSERV 0x400
#define NI_NUMERICHOST 1
#define NI_NUMERICSERV 2
#define NI_NOFQDN 4
#define NI_NAMEREQD 8
#define NI_DGRAM 16
#define NI_MAXSERV 32
#define NI_MAXHOST 0x401
#define EAI_BADFLAGS (-1)
#define EAI_NONAME (-2)
#define EAI_AGAIN (-3)
#define EAI_FAIL (-4)
#define EAI_NODATA (-5)
#define EAI_FAMILY (-6)
#define EAI_SOCKTYPE (-7)
#define EAI_SERVICE (-8)
#define EAI_MEMORY (-10)
#define EAI_SYSTEM (-11)
#define EAI_OVERFLOW (-12)

struct addrinfo {
  int ai_flags, ai_family, ai_socktype, ai_protocol;
  socklen_t ai_addrlen;
  struct sockaddr *ai_addr;
  char *ai_canonname;
  struct addrinfo *ai_next;
};
__OWN_STRUCT(addrinfo);
struct hostent { char *h_name, **h_aliases; int h_addrtype, h_length; char **h_addr_list; };
struct netent { char *n_name, **n_aliases; int n_addrtype; uint32_t n_net; };
struct protoent { char *p_name, **p_aliases; int p_proto; };
struct servent { char *s_name, **s_aliases; int s_port; char *s_proto; };
#define h_addr h_addr_list[0]

int getaddrinfo(const char *, const char *, const struct addrinfo *, struct addrinfo **);
int getnameinfo(const struct sockaddr *, socklen_t, char *, socklen_t, char *, socklen_t, int);
void freeaddrinfo(struct addrinfo *);
const char *gai_strerror(int);
struct hostent *gethostent(void), *gethostbyname(const char *);
struct netent *getnetent(void), *getnetbyname(const char *), *getnetbyaddr(uint32_t, int);
struct protoent *getprotoent(void), *getprotobyname(const char *), *getprotobynumber(int);
struct servent *getservent(void), *getservbyname(const char *, const char *), *getservbyport(int, const char *);
void sethostent(int), setnetent(int), setprotoent(int), setservent(int);
void endhostent(void), endnetent(void), endprotoent(void), endservent(void);
