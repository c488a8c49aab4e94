#include <cstdio>
#include <cstring>
#include <stdexcept>

#define IN(state) __attribute__((noinline, target(state)))

static thread_local unsigned general = 3;
static __thread unsigned initial __attribute__((tls_model("initial-exec"))) = 5;
static unsigned char bytes[3] = {1, 2, 3};
static unsigned cleanups;
unsigned shared = 7;

struct Counted {
    ~Counted() { cleanups++; }
};

// The same functions in each state. `other` is the prefix of those in the other one.
#define FUNCTIONS(own, other, state)                                                                                   \
    IN(state) static unsigned own##_leaf(unsigned v) { return v * 0x9e3779b9u + 0x12345678u; }                         \
    IN(state) static unsigned own##_tail(unsigned v) { return v & 1 ? other##_leaf(v) : v + bytes[1]++; }              \
    IN(state) static size_t own##_import(const char *text) { return strlen(text + 1); }                                \
    IN(state) static double own##_real(double v) { return v * 1.000123 + 0.577215; }                                   \
    IN(state) static unsigned own##_switch(unsigned v) {                                                               \
        switch (v % 9) {                                                                                               \
        case 0: return other##_leaf(v) + 1;                                                                            \
        case 1: return own##_tail(v) ^ 2;                                                                              \
        case 2: return own##_import("switch" + v % 3) * 3;                                                             \
        case 3: return general += v;                                                                                   \
        case 4: return initial += v;                                                                                   \
        case 6: return shared += v;                                                                                    \
        case 7: return own##_real(v);                                                                                  \
        default: return v >> 1;                                                                                        \
        }                                                                                                              \
    }                                                                                                                  \
    IN(state) static unsigned own##_throws(unsigned depth) {                                                           \
        Counted counted;                                                                                               \
        if (depth == 0) throw std::runtime_error(state);                                                               \
        return other##_throws(depth - 1) + 1;                                                                          \
    }                                                                                                                  \
    IN(state) static unsigned own##_allows(unsigned depth) throw(int, std::exception) { return own##_throws(depth); }  \
    IN(state) unsigned own##_run(unsigned (*callback)(unsigned), unsigned v) {                                         \
        try {                                                                                                          \
            return v % 5 ? callback(own##_switch(v)) + own##_tail(v + 1) : own##_allows(v % 4);                        \
        } catch (const std::exception &error) {                                                                        \
            return error.what()[0] + cleanups;                                                                         \
        }                                                                                                              \
    }                                                                                                                  \
    unsigned (*own##_pointer)(unsigned) = (unsigned (*)(unsigned))other##_switch;

IN("arm") static unsigned arm_leaf(unsigned);
IN("arm") static unsigned arm_switch(unsigned);
IN("arm") static unsigned arm_throws(unsigned);
FUNCTIONS(thumb, arm, "thumb")
FUNCTIONS(arm, thumb, "arm")
