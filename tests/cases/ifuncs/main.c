#include <stdio.h>

typedef int function(int);
extern function *volatile table[];
function exported, *hidden_address(void);
void run(void);

int main(void) {
    run();
    printf("outside: %d %d %d\n", exported(7), hidden_address()(7), hidden_address() == table[1]);
}
