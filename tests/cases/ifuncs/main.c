#include <stdio.h>

typedef int function(int);
extern function *volatile table[];
function exported, *hidden_address(void);
void run(void);

int main(void) {
    run();
    printf("outside: %d %d\n", exported(7), hidden_address() == table[1]);
#ifndef __i386__  // There the address is a PLT entry, which with any linker works only inside the library.
    printf("hidden: %d\n", hidden_address()(7));
#endif
}
