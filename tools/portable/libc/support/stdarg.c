/* va_arg, by each target's convention. It is inlined with constant arguments, so one path is left. */

/* As `Shape` in shim/common.h. */
enum { INTEGER_SHIFT = 0, FLOAT_SHIFT = 2, IN_MEMORY = 1 << 4, LONG_DOUBLE = 1 << 6, UNIFORM_SHIFT = 8, ALIGN_SHIFT = 16 };

FOLDED char *from_stack(char **next, unsigned size, unsigned align) {
  char *place = align > sizeof(long) ? __builtin_align_up(*next, align) : *next;
  *next = place + __builtin_align_up(size, sizeof(long));
  return place;
}

FOLDED void read_x86_64(void *list, char *out, unsigned size, unsigned align, unsigned shape) {
  struct { unsigned integer_offset, float_offset; char *stack, *saved; } *state = list;
  unsigned integer_mask = shape >> INTEGER_SHIFT & 3, float_mask = shape >> FLOAT_SHIFT & 3 & ~integer_mask;
  unsigned integers = __builtin_popcount(integer_mask), floats = __builtin_popcount(float_mask);
  if (shape & IN_MEMORY || (integers && state->integer_offset > 48 - 8 * integers) ||
      (floats && state->float_offset > 176 - 16 * floats)) {
    memcpy(out, from_stack(&state->stack, size, align), size);
    return;
  }
#define EIGHTBYTE(i, bytes) \
  if (integer_mask >> i & 1) \
    memcpy(out + 8 * i, state->saved + state->integer_offset, bytes), state->integer_offset += 8; \
  else if (float_mask >> i & 1) \
    memcpy(out + 8 * i, state->saved + state->float_offset, bytes), state->float_offset += 16;
  EIGHTBYTE(0, shape & LONG_DOUBLE ? 16 : size < 8 ? size : 8)
  EIGHTBYTE(1, size - 8)
}

FOLDED void read_aarch64(void *list, char *out, unsigned size, unsigned shape) {
  struct { char *stack, *integers_end, *floats_end; int integer_offset, float_offset; } *state = list;
  unsigned member = shape >> UNIFORM_SHIFT & 0xff, align = shape >> ALIGN_SHIFT & 0xff;
  bool by_address = !member && size > 16;
  if (by_address)
    align = 8;
  unsigned passed = by_address ? 8 : size;
  int *offset = member ? &state->float_offset : &state->integer_offset, first = *offset;
  char *place = NULL;
  if (first < 0) {
    first = !member && align > 8 ? (first + 15) & -16 : first;
    *offset = first + (member ? size / member * 16 : __builtin_align_up(passed, 8));
  }
  if (first >= 0 || *offset > 0) {
    place = from_stack(&state->stack, passed, align);
  } else if (member && member < size) {
    for (unsigned i = 0; i < size / member; i++)
      memcpy(out + i * member, state->floats_end + first + i * 16, member);
    return;
  } else {
    place = (member ? state->floats_end : state->integers_end) + first;
  }
  memcpy(out, by_address ? *(char **)place : place, size);
}

__attribute__((always_inline)) void __sotrim_read_variadic(void *list, void *out, unsigned size, unsigned align, unsigned shape) {
  if (shape & LONG_DOUBLE) {
    size = IS_WIDE ? 16 : has_x87() ? 12 : 8, align = IS_WIDE ? 16 : 8;
    shape = LONG_DOUBLE | (has_x87() ? IN_MEMORY : 1 << FLOAT_SHIFT) | size << UNIFORM_SHIFT | align << ALIGN_SHIFT;
  }
  if (!IS_WIDE)
    memcpy(out, from_stack(list, size, machine == ARM && (shape >> ALIGN_SHIFT & 0xff) >= 8 ? 8 : 4), size);
  else if (machine == X86_64)
    read_x86_64(list, out, size, align, shape);
  else
    read_aarch64(list, out, size, shape);
  if (shape & LONG_DOUBLE)
    adopt_long_double(out);
}
