// Functions that LLVM leaves apart. Only those named `gone_` are inlined by default, `dear_` only under stress, and
// `stays_` never.
#define APART __attribute__((noinline))
#define UNPROTECTED __attribute__((no_stack_protector))

void *memset(void *, int, __SIZE_TYPE__);
static volatile unsigned sum;
static APART void add(unsigned n) { sum = sum * 31 + n; }
static APART void fill(void *bytes) { *(volatile char *)bytes = sum, add(*(volatile char *)bytes); }

// Each caller needs only the half that its constants select, and passes many.
static unsigned gone_halves(int which, int a, int b, int c, int d, int e) {
  if (which == 1)
    return add(sum / a), add(sum / b), add(sum % c), sum;
  return add(sum / d), add(sum % e), add(sum % a), sum;
}
APART unsigned first_half(void) { return gone_halves(1, 100001, 200003, 300007, 400009, 500011) + 1; }
APART unsigned second_half(void) { return gone_halves(2, 600011, 700001, 800011, 900001, 110017) + 2; }

#define WORK(n) add(n), add(sum >> 3), add(sum ^ n), add(n * sum), add(sum & n)
static void dear_calls(unsigned n) { WORK(n); }
APART void calls_once(unsigned n) { dear_calls(n), sum++; }
APART void calls_again(unsigned n) { dear_calls(n + 1), sum--; }

// Its callers have no stack protector, so its buffer would lose its own.
static void stays_protected(unsigned n) { char buffer[64]; fill(buffer), WORK(n); }
APART UNPROTECTED void bare_one(unsigned n) { stays_protected(n), sum++; }
APART UNPROTECTED void bare_two(unsigned n) { stays_protected(n + 1), sum--; }

// Once inlined, the wipe would be seen to be dead.
static void stays_wiping(char *key, unsigned n) { WORK(n), memset(key, 0, 64); }
APART void secret_one(unsigned n) { char key[64]; fill(key), stays_wiping(key, n); }
APART void secret_two(unsigned n) { char key[64]; fill(key), fill(key), stays_wiping(key, n + 1); }

// The room for its argument would be part of each frame of the recursion.
struct Large { char bytes[16384]; };
struct Large large;
APART void show(struct Large copy) { fill(&copy); }
static void stays_passing(unsigned n) { show(large), WORK(n); }
APART unsigned recurse(unsigned n) {
  if (n == 0)
    return stays_passing(sum), 0;
  return add(recurse(n - 1)), n;
}
APART void pass_again(unsigned n) { stays_passing(n), sum++; }

// These call each other in constant stack space only while each call is a jump.
int (*volatile next)(int), (*volatile other)(int);
static int stays_jumping(int n) {
  volatile int seen = n;
  WORK(n);
  if (n & 1)
    return next(n - 1);
  return other(seen - 1);
}
APART int jump_one(int n) { return n <= 0 ? 7 : stays_jumping(n); }
APART int jump_two(int n) { return n <= 1 ? 9 : stays_jumping(n); }

int run(void) {
  next = jump_one, other = jump_two;
  add(first_half()), add(second_half()), calls_once(sum), calls_again(sum);
  bare_one(sum), bare_two(sum), secret_one(sum), secret_two(sum);
  add(recurse(1000)), pass_again(sum), add(jump_one(1000));
  return sum % 1000003;
}
