#pragma once
#include <sotrim/types.h>

#define __CLASS(name) int name(int), name##_l(int, locale_t);
__CLASS(isalnum) __CLASS(isalpha) __CLASS(isblank) __CLASS(iscntrl) __CLASS(isdigit) __CLASS(isgraph) __CLASS(islower)
__CLASS(isprint) __CLASS(ispunct) __CLASS(isspace) __CLASS(isupper) __CLASS(isxdigit) __CLASS(tolower) __CLASS(toupper)
int isascii(int), toascii(int);

#define _tolower(c) tolower(c)
#define _toupper(c) toupper(c)
