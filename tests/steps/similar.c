// Pairs of functions that are nearly alike. Only those named `alike_` may be merged.
#define APART __attribute__((noinline))

static volatile unsigned sum, first, second;
static APART void add(unsigned n) { sum = sum * 31 + n; }
static APART void up(unsigned n) { sum += n; }
static APART void down(unsigned n) { sum -= n; }
int never_defined(int), abs(int);

#define WORK(n) \
  for (unsigned i = 0; i < n; i++) \
    add(i), add(sum >> 3), add(sum ^ i), add(n * sum), add(sum & n), add(sum | i), add(sum + n), add(i * n);

#define ALIKE(name, number, callee, variable) \
  APART unsigned name(unsigned n) { WORK(n) add(number); callee(n); variable = n; WORK(n) return sum; }
ALIKE(alike_one, 11, up, first)
ALIKE(alike_two, 12, down, second)
ALIKE(alike_three, 13, down, first)

// A pointer to an import would be bound when the library is loaded.
#define IMPORTS(name, callee) APART void name(unsigned n, int *never) { WORK(n) if (*never) add(callee(n)); }
IMPORTS(import_one, never_defined)
IMPORTS(import_two, abs)

#define CASES(name, value) \
  APART short name(unsigned n) { WORK(n) switch (sum % 7) { case value: up(1); break; case 6: down(2); } return sum; }
CASES(case_one, 1)
CASES(case_two, 2)

#define DIVIDES(name, by) APART char name(unsigned n) { WORK(n) return sum / by; }
DIVIDES(divide_one, 7)
DIVIDES(divide_two, 9)

#define LOOKS_BACK(name, number) APART void *name(unsigned n) { WORK(n) add(number); return __builtin_return_address(0); }
LOOKS_BACK(caller_one, 1)
LOOKS_BACK(caller_two, 2)

static volatile unsigned rounds = 9;

int run(void) {
  int never = rounds > 100;
  unsigned (*volatile functions[])(unsigned) = {alike_one, alike_two, alike_three};
  for (unsigned n = 0; n < rounds; n++) {
    add(functions[n % 3](n)), add(first), add(second);
    import_one(n, &never), import_two(n, &never);
    add(case_one(n)), add(case_two(n)), add(divide_one(n)), add(divide_two(n));
    add(caller_one(n) != caller_two(n));
  }
  return (sum + (functions[0] != functions[1])) % 1000003;
}
