// With this, libc++ waits on an atomic object without a system call of its own.
#include <atomic>
#include <thread>
#undef __linux__
