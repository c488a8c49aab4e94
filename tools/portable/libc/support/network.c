/* glibc has the portable forms of all of these. */
#include <netdb.h>

NATIVE(getaddrinfo); NATIVE(freeaddrinfo); NATIVE(getnameinfo); NATIVE(gai_strerror);

/* The portable error for each of bionic's. */
static const signed char ADDRESS_ERRORS[] = {
  0, EAI_FAMILY, EAI_AGAIN, EAI_BADFLAGS, EAI_FAIL, EAI_FAMILY, EAI_MEMORY, EAI_NODATA, EAI_NONAME, EAI_SERVICE,
  EAI_SOCKTYPE, EAI_SYSTEM, EAI_BADFLAGS, EAI_SOCKTYPE, EAI_OVERFLOW,
};

static int address_error(unsigned native) { return native < sizeof ADDRESS_ERRORS ? ADDRESS_ERRORS[native] : EAI_FAIL; }

/* bionic has the name before the address. */
static void swap_name_and_address(struct addrinfo *list) {
  for (; list; list = list->ai_next) {
    void *name = list->ai_canonname;
    list->ai_canonname = (char *)list->ai_addr, list->ai_addr = name;
  }
}

int WRAP(getaddrinfo)(const char *host, const char *service, const struct addrinfo *hints, struct addrinfo **out) {
  if (!android)
    return __native_getaddrinfo(host, service, hints, out);
  struct addrinfo native;
  if (hints) {
    int flags = hints->ai_flags;
    native = *hints;
    native.ai_flags = (flags & (AI_PASSIVE | AI_CANONNAME | AI_NUMERICHOST)) | MOVE_FLAG(flags, AI_NUMERICSERV, 8) |
                      MOVE_FLAG(flags, AI_ALL, 0x100) | MOVE_FLAG(flags, AI_ADDRCONFIG, 0x400) |
                      MOVE_FLAG(flags, AI_V4MAPPED, 0x800);
  }
  int error = __native_getaddrinfo(host, service, hints ? &native : NULL, out);
  if (error)
    return address_error(error);
  swap_name_and_address(*out);
  /* bionic repeats the flags that it was given, by its own numbers. */
  for (struct addrinfo *entry = *out; entry; entry = entry->ai_next)
    entry->ai_flags = hints ? hints->ai_flags : 0;
  return 0;
}

void WRAP(freeaddrinfo)(struct addrinfo *list) {
  if (android)
    swap_name_and_address(list);
  __native_freeaddrinfo(list);
}

int WRAP(getnameinfo)(const struct sockaddr *address, socklen_t size, char *host, socklen_t host_size, char *service,
                      socklen_t service_size, int flags) {
  if (android)
    flags = MOVE_FLAG(flags, NI_NOFQDN, 1) | MOVE_FLAG(flags, NI_NUMERICHOST, 2) | MOVE_FLAG(flags, NI_NAMEREQD, 4) |
            MOVE_FLAG(flags, NI_NUMERICSERV, 8) | (flags & NI_DGRAM);
  int error = __native_getnameinfo(address, size, host, host_size, service, service_size, flags);
  return android ? address_error(error) : error;
}

const char *WRAP(gai_strerror)(int error) {
  /* bionic's first error has no portable twin. */
  for (unsigned native = 2; android && native < sizeof ADDRESS_ERRORS; native++)
    if (ADDRESS_ERRORS[native] == error)
      return __native_gai_strerror(native);
  return __native_gai_strerror(error);
}
