#include <wchar.h>

const char *const others[] = {"with a tail", "l", "tail" + 4, "a long string with a tail", "cd"};

const wchar_t *wide(void) { return L"wide tail"; }
double scale(double value) { return value * 6.789 - 1.2345; }
