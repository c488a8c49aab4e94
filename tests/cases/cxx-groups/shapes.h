#include <cstdio>

inline int &counter() {
    static int count = std::puts("counter made") * 0;
    return count;
}

template <class T> struct Registry { static T total; };
template <class T> T Registry<T>::total = 100;

struct Named { virtual const char *name() const { return "named"; } virtual ~Named() {} };
struct Sized { virtual int size() const { return 0; } virtual ~Sized() {} };
struct Box : Named, virtual Sized {
    const char *name() const override { return "box"; }
    int size() const override { return 4; }
};

struct Noisy {
    const char *text;
    ~Noisy() { std::puts(text); }
};

__attribute__((noinline)) inline int guarded(void (*body)()) {
    Noisy noisy{"left guarded"};
    try {
        body();
    } catch (const Sized &sized) {
        return sized.size();
    }
    return -1;
}

int first(), second();
Sized *make();
void throw_box();
