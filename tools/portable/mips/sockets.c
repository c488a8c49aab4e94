/* The types, options and control messages of sockets. */
#include <netdb.h>
#include <sys/socket.h>

TRANSLATION(socket_type, renumber, SOCKET_TYPES)
TRANSLATION(socket_flags, move_flags, SOCKET_FLAGS)
TRANSLATION(socket_level, renumber, SOCKET_LEVELS)

static int type_with_flags(int type) {
  enum { TYPE_BITS = 0xf };
  return socket_type(MIPS, type & TYPE_BITS) | socket_flags(MIPS, type & ~TYPE_BITS);
}

int ADAPT(socket)(int family, int type, int protocol) { return socket(family, type_with_flags(type), protocol); }
int ADAPT(socketpair)(int family, int type, int protocol, int *ends) { return socketpair(family, type_with_flags(type), protocol, ends); }

int ADAPT(accept4)(int file, struct sockaddr *address, socklen_t *size, int flags) {
  return accept4(file, address, size, socket_flags(MIPS, flags));
}

/* Only the options of the socket's own level differ. Returns whether MIPS's number is known. */
static bool translate_option(int level, int *option) {
  static const Pair options[] = {SOCKET_OPTIONS(PAIR)};
  if (level != SOL_SOCKET)
    return true;
  const int *known = find(options, COUNT(options), PORTABLE, *option);
  if (known)
    *option = known[MIPS];
  return known;
}

int ADAPT(setsockopt)(int file, int level, int option, const void *value, socklen_t size) {
  if (!translate_option(level, &option))
    return fail_with(MIPS_ENOPROTOOPT);
  return setsockopt(file, socket_level(MIPS, level), option, value, size);
}

int ADAPT(getsockopt)(int file, int level, int option, void *value, socklen_t *size) {
  if (!translate_option(level, &option))
    return fail_with(MIPS_ENOPROTOOPT);
  int outcome = getsockopt(file, socket_level(MIPS, level), option, value, size);
  if (outcome == 0 && level == SOL_SOCKET && (option == MIPS_SO_TYPE || option == MIPS_SO_ERROR)) {
    /* The caller may have asked for less than an int. */
    int number = 0;
    size_t bytes = *size < sizeof number ? *size : sizeof number;
    memcpy(&number, value, bytes);
    number = option == MIPS_SO_TYPE ? socket_type(PORTABLE, number) : error_number(PORTABLE, number);
    memcpy(value, &number, bytes);
  }
  return outcome;
}

static void translate_controls(Side to, const struct msghdr *message) {
  struct cmsghdr header;
  char *start = message->msg_control;
  for (size_t at = 0; at + sizeof header <= message->msg_controllen; at += CMSG_ALIGN(header.cmsg_len)) {
    memcpy(&header, start + at, sizeof header);
    header.cmsg_level = socket_level(to, header.cmsg_level);
    memcpy(start + at, &header, sizeof header);
    if (header.cmsg_len < sizeof header || header.cmsg_len > message->msg_controllen - at)
      break;
  }
}

ssize_t ADAPT(recvmsg)(int file, struct msghdr *message, int flags) {
  ssize_t outcome = recvmsg(file, message, flags);
  if (outcome >= 0 && message->msg_control)
    translate_controls(PORTABLE, message);
  return outcome;
}

ssize_t ADAPT(sendmsg)(int file, const struct msghdr *message, int flags) {
  if (!message->msg_control || !message->msg_controllen)
    return sendmsg(file, message, flags);
  /* Enough for the most descriptors that one message can carry. */
  long few[272];
  struct msghdr native = *message;
  native.msg_control = message->msg_controllen <= sizeof few ? few : malloc(message->msg_controllen);
  if (!native.msg_control)
    return -1;
  memcpy(native.msg_control, message->msg_control, message->msg_controllen);
  translate_controls(MIPS, &native);
  ssize_t outcome = sendmsg(file, &native, flags);
  if (native.msg_control != few)
    free(native.msg_control);
  return outcome;
}

int ADAPT(getaddrinfo)(const char *host, const char *service, const struct addrinfo *hints, struct addrinfo **out) {
  struct addrinfo native;
  if (hints)
    native = *hints, native.ai_socktype = socket_type(MIPS, hints->ai_socktype);
  int error = getaddrinfo(host, service, hints ? &native : NULL, out);
  for (struct addrinfo *entry = error ? NULL : *out; entry; entry = entry->ai_next)
    entry->ai_socktype = socket_type(PORTABLE, entry->ai_socktype);
  return error;
}
