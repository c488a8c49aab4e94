#pragma once
#include <sotrim/types.h>

typedef struct entry { char *key; void *data; } ENTRY;
typedef enum { FIND, ENTER } ACTION;
typedef enum { preorder, postorder, endorder, leaf } VISIT;
typedef int (*__comparison)(const void *, const void *);

int hcreate(size_t);
ENTRY *hsearch(ENTRY, ACTION);
void hdestroy(void), insque(void *, void *), remque(void *), twalk(const void *, void (*)(const void *, VISIT, int));
void *lfind(const void *, const void *, size_t *, size_t, __comparison);
void *lsearch(const void *, void *, size_t *, size_t, __comparison), *tdelete(const void *, void **, __comparison);
void *tfind(const void *, void *const *, __comparison), *tsearch(const void *, void **, __comparison);
