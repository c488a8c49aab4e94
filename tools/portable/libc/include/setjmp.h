#pragma once
#include <sotrim/types.h>

/* glibc's for ARM is the largest. */
typedef struct __jump_buffer { long long __words[49]; } jmp_buf[1], sigjmp_buf[1];
__ROOMY_STRUCT(__jump_buffer);

__attribute__((__returns_twice__)) int setjmp(jmp_buf), _setjmp(jmp_buf), sigsetjmp(sigjmp_buf, int);
__NORETURN void longjmp(jmp_buf, int), _longjmp(jmp_buf, int), siglongjmp(sigjmp_buf, int);
#define setjmp(buffer) _setjmp(buffer)
