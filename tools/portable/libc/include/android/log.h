#pragma once
#include <sotrim/types.h>
#include <stdarg.h>

typedef enum android_LogPriority {
  ANDROID_LOG_UNKNOWN, ANDROID_LOG_DEFAULT, ANDROID_LOG_VERBOSE, ANDROID_LOG_DEBUG, ANDROID_LOG_INFO,
  ANDROID_LOG_WARN, ANDROID_LOG_ERROR, ANDROID_LOG_FATAL, ANDROID_LOG_SILENT
} android_LogPriority;

typedef enum log_id {
  LOG_ID_MIN = 0, LOG_ID_MAIN = 0, LOG_ID_RADIO, LOG_ID_EVENTS, LOG_ID_SYSTEM, LOG_ID_CRASH, LOG_ID_STATS,
  LOG_ID_SECURITY, LOG_ID_KERNEL, LOG_ID_MAX, LOG_ID_DEFAULT = 0x7fffffff
} log_id_t;

/* They need -llog. */
int __android_log_write(int, const char *, const char *), __android_log_buf_write(int, int, const char *, const char *);
__PRINTF(3, 0) int __android_log_vprint(int, const char *, const char *, va_list);
__PRINTF(3, 4) int __android_log_print(int, const char *, const char *, ...);
__PRINTF(4, 5) int __android_log_buf_print(int, int, const char *, const char *, ...);
__NORETURN __PRINTF(3, 4) void __android_log_assert(const char *, const char *, const char *, ...);
