void run(void);

int main(void) { run(); }
