#include <stdio.h>
#include <string.h>
#include <wchar.h>

extern const char *const others[];
const wchar_t *wide(void);
double scale(double);

static const char *const texts[] = {"a long string with a tail", "tail", "", "a long string with a tail" + 7, "ab\0cd" + 3};

void run(int index, double value) {
    for (int i = index; i < 5; i++) printf("[%s] [%s]\n", texts[i], others[i]);
    char copy[48];
    strcpy(copy, "copied in pieces as wide as the machine has");
    copy[index] = 'C';
    puts(copy);
    printf("%ls %ls %c\n", wide(), L"tail" + index, "0123456789"[index + 9]);
    printf("%.4f\n", scale(value) * 1.2345 + 6.789);
}
