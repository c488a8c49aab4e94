// A plug-in for qemu that writes how many instructions ran to the file `instructions`.
// Debian has no header for plug-ins, so this declares the little that it uses.
#include <stdint.h>
#include <stdio.h>

struct block;
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*)(uint64_t, struct block *));
void qemu_plugin_register_vcpu_tb_exec_cb(struct block *, void (*)(unsigned, void *), int flags, void *data);
void qemu_plugin_register_atexit_cb(uint64_t id, void (*)(uint64_t, void *), void *data);
size_t qemu_plugin_tb_n_insns(const struct block *);

int qemu_plugin_version = QEMU_MAJOR < 9 ? 1 : 2;

// A cache line for each thread.
#define THREADS 64
static uint64_t counts[THREADS][8];

static void on_run(unsigned thread, void *length) { counts[thread % THREADS][0] += (uintptr_t)length; }

static void on_translation(uint64_t id, struct block *block) {
  qemu_plugin_register_vcpu_tb_exec_cb(block, on_run, 0, (void *)qemu_plugin_tb_n_insns(block));
}

static void on_end(uint64_t id, void *data) {
  unsigned long long total = 0;
  for (int thread = 0; thread < THREADS; thread++) total += counts[thread][0];
  FILE *file = fopen("instructions", "w");
  if (file) fprintf(file, "%llu", total), fclose(file);
}

int qemu_plugin_install(uint64_t id, const void *info, int count, char **arguments) {
  qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
  qemu_plugin_register_atexit_cb(id, on_end, 0);
  return 0;
}
