// Constant tables. Only those named `packed_` may be stored by columns.
#define TEN(each) each(0) each(1) each(2) each(3) each(4) each(5) each(6) each(7) each(8) each(9)
#define FORTY(each) TEN(each) TEN(each) TEN(each) TEN(each)

#define SIGNED(n) -128 + 28 * n,
static const long long packed_signed[] = {FORTY(SIGNED)};
#define UNSIGNED(n) 65535 - n,
static const unsigned packed_unsigned[] = {FORTY(UNSIGNED)};
#define ROW(n) {"name " #n, 255 - n, {n, -n}, 0.5 * n, 1LL << 40 | n},
static const struct {
  const char *name;
  int bits;
  long pair[2];
  double real;
  long long unused;
} packed_rows[] = {FORTY(ROW)};
#define NEXT(n) (n * 7 + 3) % 40,
static const long packed_chain[] = {FORTY(NEXT)};

static const int escapes[] = {FORTY(SIGNED)};
static const int watched[] = {FORTY(NEXT) 1};
#define WIDE(n) 70000 + n,
static const int wide[] = {FORTY(WIDE)};
static int first, second;
#define CELL(n) {n % 2 ? &first : &second, n},
static const struct {
  int *cell;
  long number;
} packed_cells[] = {FORTY(CELL)};

// What a pointer from the table leads to may change between two loads.
static __attribute__((noinline)) int reread(int row, int *other, int value) {
  int *cell = packed_cells[row].cell, sum = *cell;
  if (value) {
    *other = value;
    sum = *cell;
    *other = sum + 5;
    sum += *cell;
  }
  return sum;
}

static int *volatile cells[] = {&first, &second};
static const int *volatile pointer;
static volatile int rows = 40;

int run(void) {
  unsigned sum = 0;
  pointer = escapes;
  for (int i = 0; i < rows; i++) {
    sum = sum * 31 + packed_signed[i] + (packed_signed[i] < 0) + packed_unsigned[39 - i];
    sum = sum * 31 + packed_rows[i].name[5] + packed_rows[i].bits + packed_rows[i].pair[1] + (int)packed_rows[i].real;
    sum = sum * 31 + reread(i, cells[i / 2 % 2], i);
    sum = sum * 31 + packed_chain[packed_chain[i]];
    sum = sum * 31 + escapes[i] + pointer[i] + *(const volatile int *)&watched[i] + wide[i];
  }
  return sum % 1000003;
}
