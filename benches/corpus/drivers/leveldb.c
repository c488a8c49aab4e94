/* Writes, compacts, reopens, repairs and scans a database, through the interface for C. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include "leveldb/c.h"

static char *error;

static void scan(leveldb_t *db, const leveldb_snapshot_t *snapshot) {
  leveldb_readoptions_t *options = leveldb_readoptions_create();
  leveldb_readoptions_set_snapshot(options, snapshot);
  leveldb_readoptions_set_verify_checksums(options, 1);
  leveldb_iterator_t *it = leveldb_create_iterator(db, options);
  unsigned rows = 0, hash = 0;
  for (leveldb_iter_seek_to_last(it); leveldb_iter_valid(it); leveldb_iter_prev(it), rows++) {
    size_t size;
    const char *value = leveldb_iter_value(it, &size);
    while (size--) hash = hash * 31 + *value++;
  }
  leveldb_iter_get_error(it, &error);
  printf("%u rows, hash %08x\n", rows, hash);
  leveldb_iter_destroy(it), leveldb_readoptions_destroy(options);
}

int main(void) {
  leveldb_options_t *options = leveldb_options_create();
  leveldb_writeoptions_t *writing = leveldb_writeoptions_create();
  leveldb_readoptions_t *reading = leveldb_readoptions_create();
  leveldb_open(options, "db", &error);
  puts(error), leveldb_free(error), error = NULL;
  leveldb_options_set_create_if_missing(options, 1);
  leveldb_options_set_write_buffer_size(options, 1 << 19);
  leveldb_options_set_filter_policy(options, leveldb_filterpolicy_create_bloom(10));
  leveldb_options_set_cache(options, leveldb_cache_create_lru(1 << 18));
  for (int round = 0; round < 3 && !error; round++) {
    leveldb_t *db = leveldb_open(options, "db", &error);
    const leveldb_snapshot_t *before = leveldb_create_snapshot(db);
    char key[16], value[60];
    for (int i = 0; i < 20000; i += 20) {
      leveldb_writebatch_t *batch = leveldb_writebatch_create();
      for (int j = i; j < i + 20; j++)
        leveldb_writebatch_put(batch, key, sprintf(key, "%d", j * 7919 % 50021 + round), memset(value, 'a' + j % 26, 60), j % 60);
      leveldb_writebatch_delete(batch, key, sprintf(key, "%d", i));
      leveldb_write(db, writing, batch, &error), leveldb_writebatch_destroy(batch);
    }
    if (round == 1) leveldb_compact_range(db, NULL, 0, NULL, 0);
    int found = 0;
    for (int i = 0; i < 20000; i++) {
      char *stored = leveldb_get(db, reading, key, sprintf(key, "%d", i), &(size_t){0}, &error);
      found += stored != NULL, leveldb_free(stored);
    }
    printf("%d found\n", found);
    scan(db, before), scan(db, NULL);
    leveldb_release_snapshot(db, before), leveldb_close(db);
  }
  leveldb_repair_db(options, "db", &error), leveldb_destroy_db(options, "db", &error);
  return error && puts(error);
}
