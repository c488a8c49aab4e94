// Throws with the runtime of Android's own libc++.so.
// The version of this import is what marks the library as one for Android, in place of the NDK's note.
extern "C" int atoi(const char *);
static volatile int trail;

__attribute__((noinline)) static int descend(int depth) {
  if (!depth)
    throw atoi("40");
  try {
    trail = descend(depth - 1);
  } catch (char) {
    trail = -1;
  }
  return trail;
}

extern "C" int run() {
  try {
    return descend(3);
  } catch (int thrown) {
    return thrown + 2;
  }
}
