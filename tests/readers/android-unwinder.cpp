// Takes a backtrace with Android's unwinder at each call of `probe`, and compares it with libgcc's.
// Prints how many agreed and how many there were.
//
//   android-unwinder LIBRARY [remove]    `remove` leaves the unwinder only the library's mappings to go by

#include <backtrace/Backtrace.h>
#include <backtrace/BacktraceMap.h>
#include <dlfcn.h>
#include <execinfo.h>
#include <stdio.h>
#include <unistd.h>

#include <memory>

// One for all backtraces, so that the unwinder's caches count.
static BacktraceMap *map;
static int agreed, taken;

extern "C" int probe(void *) {
  void *expected[64];
  int count = backtrace(expected, 64);
  std::unique_ptr<Backtrace> trace(Backtrace::Create(BACKTRACE_CURRENT_PROCESS, BACKTRACE_CURRENT_THREAD, map));
  trace->Unwind(0);
  // Android's frames are at the last byte of each call. The first of libgcc's is this function.
  int matched = 1;
  for (const auto &frame : *trace) {
    if (matched < count && frame.pc + 1 == (uintptr_t)expected[matched]) matched++;
    else if (matched > 1) break;
  }
  agreed += matched == count;
  return ++taken;
}

int main(int count, char **arguments) {
  void *library = dlopen(arguments[1], RTLD_NOW);
  if (!library) return puts(dlerror()), 1;
  if (count > 2) unlink(arguments[1]);
  // libgcc is loaded on first use, and must be in the map.
  void *first;
  backtrace(&first, 1);
  map = BacktraceMap::Create(getpid());
  ((int (*)())dlsym(library, "run"))();
  printf("%d of %d", agreed, taken);
}
