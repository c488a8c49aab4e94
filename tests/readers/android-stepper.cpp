// Single-steps a library's `run` on x86-64, and at each new address in it compares the backtrace of
// Android's unwinder with libgcc's. Prints the addresses where they differ, and then how many agreed
// and how many there were.
//
//   android-stepper LIBRARY

#include <backtrace/Backtrace.h>
#include <backtrace/BacktraceMap.h>
#include <dlfcn.h>
#include <execinfo.h>
#include <signal.h>
#include <stdio.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <memory>

constexpr greg_t TRAP_FLAG = 0x100;
constexpr size_t LARGEST_LIBRARY = 4 << 20;

static BacktraceMap *map;
static uintptr_t base, end;
static bool is_seen[LARGEST_LIBRARY], is_stepping = true;
static int agreed, taken;

extern "C" int probe(void *) { return 1; }

static void step(int, siginfo_t *, void *context) {
  greg_t *registers = static_cast<ucontext_t *>(context)->uc_mcontext.gregs;
  registers[REG_EFL] = is_stepping ? registers[REG_EFL] | TRAP_FLAG : registers[REG_EFL] & ~TRAP_FLAG;
  uintptr_t pc = registers[REG_RIP];
  if (pc < base || pc >= end || is_seen[pc - base]) return;
  is_seen[pc - base] = true;

  void *frames[256];
  void **last = frames + backtrace(frames, 256), **expected = std::find(frames, last, (void *)pc);
  std::unique_ptr<Backtrace> trace(Backtrace::Create(BACKTRACE_CURRENT_PROCESS, BACKTRACE_CURRENT_THREAD, map));
  trace->Unwind(0, context);
  bool agrees = trace->NumFrames() == size_t(last - expected);
  // Android's callers are at the last byte of each call.
  for (size_t depth = 1; agrees && depth < trace->NumFrames(); depth++)
    agrees = trace->GetFrame(depth)->pc + 1 == (uintptr_t)expected[depth];
  if (!agrees) printf("%#lx\n", pc - base);
  agreed += agrees, taken++;
}

int main(int, char **arguments) {
  void *library = dlopen(arguments[1], RTLD_NOW);
  if (!library) return puts(dlerror()), 1;
  auto run = (int (*)())dlsym(library, "run");
  dl_find_object found;
  _dl_find_object((void *)run, &found);
  base = (uintptr_t)found.dlfo_map_start;
  end = std::min((uintptr_t)found.dlfo_map_end, base + LARGEST_LIBRARY);
  // libgcc is loaded on first use, and must be in the map.
  void *first;
  backtrace(&first, 1);
  map = BacktraceMap::Create(getpid());

  struct sigaction action = {};
  action.sa_sigaction = step, action.sa_flags = SA_SIGINFO;
  sigaction(SIGTRAP, &action, nullptr);
  raise(SIGTRAP);
  run();
  is_stepping = false;
  printf("%d of %d", agreed, taken);
}
