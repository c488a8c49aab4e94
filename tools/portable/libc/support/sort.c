NATIVE(qsort_r);

static _Thread_local struct sort_order { int (*compare)(const void *, const void *, void *); void *context; } sort_order;

static int compare_in_context(const void *one, const void *other) { return sort_order.compare(one, other, sort_order.context); }

/* bionic has it only from level 36. A comparison may itself sort. */
void WRAP(qsort_r)(void *base, size_t count, size_t size, int (*compare)(const void *, const void *, void *), void *context) {
  if (!android)
    return __native_qsort_r(base, count, size, compare, context);
  struct sort_order outer = sort_order;
  sort_order = (struct sort_order){compare, context};
  qsort(base, count, size, compare_in_context);
  sort_order = outer;
}
