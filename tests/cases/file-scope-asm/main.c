int count_faults(long x);

int check(long x, long result, int is_below) { return result == x + 1 && is_below == (x < 10); }

int main(void) { return count_faults(5) + count_faults(15); }
