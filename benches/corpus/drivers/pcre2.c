// pcre2 FILE match|dfa|compile: finds seven patterns in the start of a text, or only compiles them.

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <stdio.h>
#include <string.h>

static const char *const patterns[] = {
    "\\b(\\w+)\\s+\\1\\b",        "(?i)pcre2_[a-z]+\\(",  "[A-Z][a-z]+ing|\\d{2,4}", "(\\w+)@(\\w+)\\.com",
    "(*UTF)\\p{Lu}\\p{Ll}+(?=,)", "^(.*?)(the|and)(.*)$", "\\((?:[^()]++|(?R))*\\)",
};

static unsigned char text[30000];
static size_t length;

// The sum of the places where matches end.
static long search(const pcre2_code *code, int is_dfa) {
    pcre2_match_data *match = pcre2_match_data_create(9, NULL);
    int workspace[1000];
    long sum = 0;
    for (size_t at = 0;; sum += at) {
        int found = is_dfa ? pcre2_dfa_match(code, text, length, at, PCRE2_NO_UTF_CHECK, match, NULL, workspace, 1000)
                           : pcre2_match(code, text, length, at, PCRE2_NO_UTF_CHECK, match, NULL);
        if (found < 0) break;
        at = pcre2_get_ovector_pointer(match)[1];
    }
    pcre2_match_data_free(match);
    return sum;
}

int main(int argc, char **argv) {
    length = fread(text, 1, sizeof text, fopen(argv[1], "r"));
    int only_compiles = !strcmp(argv[2], "compile");
    long sum = 0;
    for (int round = only_compiles ? 300 : 1; round--;)
        for (size_t i = 0; i < sizeof patterns / sizeof *patterns; i++) {
            int error;
            size_t place;
            pcre2_code *code =
                pcre2_compile((PCRE2_SPTR)patterns[i], PCRE2_ZERO_TERMINATED, PCRE2_MULTILINE, &error, &place, NULL);
            if (!code) return 1;
            sum += only_compiles ? 1 : search(code, !strcmp(argv[2], "dfa"));
            pcre2_code_free(code);
        }
    printf("%ld\n", sum);
}
