#include <pthread.h>
#include <threads.h>

NATIVE(mtx_init);

int WRAP(mtx_init)(mtx_t *mutex, int kind) {
  if (android)
    kind = (kind & mtx_timed ? 4 : 1) | MOVE_FLAG(kind, mtx_recursive, 2);
  return __native_mtx_init(mutex, kind);
}

/* Before Android 10 the loader has no thread-local storage, and LLVM describes each variable by one of these. */
typedef struct { size_t size, align; _Atomic size_t number; const void *initial; } Emulated;

/* A thread's copies, by their numbers, which start at 1. */
typedef struct { size_t count; bool was_spared; void *copies[]; } Copies;

static pthread_key_t copies_key;
static size_t emulated_count;

static void free_copies(void *own) {
  Copies *table = own;
  /* The destructors of other keys may use these variables, so wait one round. */
  if (!table->was_spared) {
    table->was_spared = true;
    pthread_setspecific(copies_key, table);
    return;
  }
  for (size_t i = 0; i < table->count; i++)
    free(table->copies[i]);
  free(table);
}

static size_t number_of(Emulated *variable) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  pthread_mutex_lock(&lock);
  if (!emulated_count && pthread_key_create(&copies_key, free_copies))
    abort();
  if (!variable->number)
    variable->number = ++emulated_count;
  pthread_mutex_unlock(&lock);
  return variable->number;
}

HELPER void *__emutls_get_address(Emulated *variable) {
  size_t number = variable->number ? variable->number : number_of(variable);
  Copies *table = pthread_getspecific(copies_key);
  size_t count = table ? table->count : 0;
  if (count < number) {
    table = realloc(table, sizeof *table + 2 * number * sizeof(void *));
    if (!table || pthread_setspecific(copies_key, table))
      abort();
    memset(table->copies + count, 0, (2 * number - count) * sizeof(void *));
    table->count = 2 * number, table->was_spared = false;
  }
  void **copy = &table->copies[number - 1];
  if (!*copy) {
    if (posix_memalign(copy, variable->align > sizeof(void *) ? variable->align : sizeof(void *), variable->size))
      abort();
    variable->initial ? memcpy(*copy, variable->initial, variable->size) : memset(*copy, 0, variable->size);
  }
  return *copy;
}
