#pragma once
#include <elf.h>

unsigned long getauxval(unsigned long);
