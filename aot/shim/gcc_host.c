// Runs gcc's linker plug-in for src/host.rs. The plug-in has global state and may end its process, so it gets its own.
//
//     host FOLDER PLUG-IN OUTPUT [OPTION...]
//
// Requests come on standard input and replies go to standard output, as fields that each end with a zero byte.
//
//     request                              reply
//     a file, a digit for each symbol      for each symbol its numbers, name and group; then "", then "claimed" or ""
//     "", ""                               each compiled object; then ""
//
// The digits are the resolutions. At the end of its input the host removes FOLDER, so that goes even if sotrim is killed.

#define _XOPEN_SOURCE 700
#define _FILE_OFFSET_BITS 64

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// The interface of linker plug-ins, as far as gcc's uses it.

enum { STATUS_OK = 0 };
enum { LEVEL_ERROR = 2 };
enum { OUTPUT_SHARED = 2 };

enum tag {
  END = 0,
  API_VERSION = 1,
  LINKER_OUTPUT = 3,
  OPTION = 4,
  REGISTER_CLAIM_FILE = 5,
  REGISTER_ALL_SYMBOLS_READ = 6,
  ADD_SYMBOLS = 8,
  GET_SYMBOLS = 9,
  ADD_INPUT_FILE = 10,
  MESSAGE = 11,
  OUTPUT_NAME = 15,
  GET_SYMBOLS_V2 = 25,
  ADD_SYMBOLS_V2 = 33,
};

struct entry {
  enum tag tag;
  union {
    int number;
    const void *pointer;
  } value;
};

struct input {
  const char *name;
  int fd;
  off_t offset, size;
  void *handle;
};

struct symbol {
  char *name, *version;
  // From the lowest byte: how it is defined, its type, its kind of section.
  uint32_t kinds;
  int visibility;
  uint64_t size;
  char *group;
  int resolution;
};

typedef int claim_hook(const struct input *, int *claimed);
typedef int compile_hook(void);

static claim_hook *claim;
static compile_hook *compile;
static FILE *requests, *replies;
static const char *folder;

static _Noreturn void fail(const char *cause) {
  fprintf(stderr, "%s\n", cause);
  exit(1);
}

static void reply(const char *field) { fwrite(field, 1, strlen(field) + 1, replies); }

static char *next_field(void) {
  char *field = NULL;
  size_t room = 0;
  if (getdelim(&field, &room, 0, requests) < 0)
    exit(0);
  return field;
}

static int register_claim(claim_hook *hook) {
  claim = hook;
  return STATUS_OK;
}

static int register_compile(compile_hook *hook) {
  compile = hook;
  return STATUS_OK;
}

static int add_symbols(void *handle, int count, const struct symbol *symbols) {
  (void)handle;
  for (const struct symbol *it = symbols; it < symbols + count; it++) {
    fprintf(replies, "%u %u %d %" PRIu64 "%c", it->kinds & 0xff, it->kinds >> 8 & 0xff, it->visibility, it->size, 0);
    reply(it->name);
    reply(it->group ? it->group : "");
  }
  return STATUS_OK;
}

// A file's handle is its string of digits.
static int get_symbols(const void *handle, int count, struct symbol *symbols) {
  const char *digits = handle;
  if (strlen(digits) != (size_t)count)
    fail("the plug-in listed other symbols the first time");
  for (int i = 0; i < count; i++)
    symbols[i].resolution = digits[i] - '0';
  return STATUS_OK;
}

static int add_input_file(const char *path) {
  reply(path);
  return STATUS_OK;
}

static int message(int level, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vfprintf(stderr, format, arguments);
  va_end(arguments);
  fputc('\n', stderr);
  if (level >= LEVEL_ERROR)
    exit(1);
  return STATUS_OK;
}

static void load(const char *path, const char *output, int option_count, char **options) {
  const struct entry fixed[] = {
      {MESSAGE, {.pointer = message}},
      {API_VERSION, {.number = 1}},
      {LINKER_OUTPUT, {.number = OUTPUT_SHARED}},
      {OUTPUT_NAME, {.pointer = output}},
      {REGISTER_CLAIM_FILE, {.pointer = register_claim}},
      {REGISTER_ALL_SYMBOLS_READ, {.pointer = register_compile}},
      {ADD_SYMBOLS, {.pointer = add_symbols}},
      {ADD_SYMBOLS_V2, {.pointer = add_symbols}},
      {GET_SYMBOLS, {.pointer = get_symbols}},
      {GET_SYMBOLS_V2, {.pointer = get_symbols}},
      {ADD_INPUT_FILE, {.pointer = add_input_file}},
  };
  size_t count = sizeof fixed / sizeof *fixed;
  // The zeros that remain are an END.
  struct entry *entries = calloc(count + option_count + 1, sizeof *entries);
  if (!entries)
    fail(strerror(errno));
  memcpy(entries, fixed, sizeof fixed);
  for (int i = 0; i < option_count; i++)
    entries[count + i] = (struct entry){OPTION, {.pointer = options[i]}};

  void *plugin = dlopen(path, RTLD_NOW);
  int (*onload)(struct entry *) = plugin ? dlsym(plugin, "onload") : NULL;
  if (!onload)
    fail(dlerror());
  if (onload(entries) != STATUS_OK || !claim || !compile)
    fail("the plug-in did not start");
}

static void offer(const char *path, char *digits) {
  int fd = open(path, O_RDONLY), claimed = 0;
  if (fd < 0)
    fail(strerror(errno));
  struct input input = {path, fd, 0, lseek(fd, 0, SEEK_END), digits};
  if (claim(&input, &claimed) != STATUS_OK)
    fail("the plug-in cannot read it");
  close(fd);
  reply("");
  reply(claimed ? "claimed" : "");
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place) {
  (void)status, (void)type, (void)place;
  remove(path);
  return 0;
}

static void remove_folder(void) { nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS); }

// Unlike an ignored signal, a caught one still ends the programs that the plug-in starts.
static void outlive(int signal) { (void)signal; }

int main(int argc, char **argv) {
  if (argc < 4)
    fail("too few arguments");
  folder = argv[1];
  atexit(remove_folder);
  const int signals[] = {SIGHUP, SIGINT, SIGPIPE, SIGTERM};
  for (size_t i = 0; i < sizeof signals / sizeof *signals; i++)
    sigaction(signals[i], &(struct sigaction){.sa_handler = outlive, .sa_flags = SA_RESTART}, NULL);

  // Those programs must not read or write the pipes.
  requests = fdopen(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0), "r");
  replies = fdopen(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0), "w");
  if (!requests || !replies || !freopen("/dev/null", "r", stdin) || dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
    fail(strerror(errno));

  load(argv[2], argv[3], argc - 4, argv + 4);
  for (;;) {
    char *path = next_field(), *digits = next_field();
    if (*path) {
      offer(path, digits);
    } else {
      if (compile() != STATUS_OK)
        fail("the plug-in failed");
      reply("");
    }
    fflush(replies);
  }
}
