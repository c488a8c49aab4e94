struct Triple { int a, b, c; };
#define POPS __attribute__((stdcall))
#define FAST __attribute__((fastcall))
#define REGISTERS __attribute__((regparm(3)))

// In the program.
Triple outside_triple(int seed);
POPS int outside_pops(int a, int b, int c);
REGISTERS int outside_registers(int a, int b, int c, int d, int e);
void outside_check(int a, int b, int c, int d, int e);

// In the library.
struct Callbacks {
  Triple (*triple)(int);
  int(POPS *pops)(int, int, int);
  int(REGISTERS *registers)(int, int, int, int, int);
};
int with_fixed_frame(const Callbacks &callbacks, int seed);
int with_frame_pointer(const Callbacks &callbacks, int seed);
int with_exceptions(int seed);
REGISTERS int forwards(int a, int b, int c, const int *more);
POPS long double blends(long double x, int choice);
