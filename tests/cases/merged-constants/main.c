void run(int, double);

int main(void) { run(0, 2.5); }
