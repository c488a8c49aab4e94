#include "shapes.h"

int main() {
    std::printf("%d\n", first());
    std::printf("%d\n", second());
    std::printf("%d %d %d\n", counter(), Registry<int>::total, guarded(throw_box));
    Sized *sized = make();
    std::puts(dynamic_cast<Named *>(sized)->name());
    delete sized;
}
