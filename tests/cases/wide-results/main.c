#include "shared.h"

int count_faults_inside(long x);

int main(void) { return count_faults(100) + count_faults_inside(200); }
