__thread long long hidden[4] __attribute__((visibility("hidden"))) = {0, 0, 0, 5};
