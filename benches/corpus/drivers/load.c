// Loads and unloads a library many times. The C++ runtime is loaded once, so that only the library is timed.
#include <dlfcn.h>

int main(int count, char **arguments) {
  if (count != 2 || !dlopen("libstdc++.so.6", RTLD_NOW)) return 1;
  for (int round = 0; round < 1000; round++) {
    void *library = dlopen(arguments[1], RTLD_LAZY);
    if (!library || dlclose(library)) return 1;
  }
}
