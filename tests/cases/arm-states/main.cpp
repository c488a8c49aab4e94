#include <cstdint>
#include <cstdio>

unsigned thumb_run(unsigned (*)(unsigned), unsigned), arm_run(unsigned (*)(unsigned), unsigned);
extern unsigned (*thumb_pointer)(unsigned), (*arm_pointer)(unsigned);

int main() {
    printf("states %d %d\n", int((uintptr_t)thumb_run & 1), int((uintptr_t)arm_run & 1));
    for (unsigned v = 0; v < 60; v++) printf("%u %u\n", thumb_run(thumb_pointer, v), arm_run(arm_pointer, v));
}
