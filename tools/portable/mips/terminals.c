/* Terminals. MIPS's struct fits in the portable one, and has the same speeds in c_cflag. */
#include <termios.h>

TRANSLATION(terminal_flags, move_flags, TERMINAL_FLAGS)
TRANSLATION(terminal_character, renumber, TERMINAL_CHARACTERS)
TRANSLATION(terminal_moment, renumber, TERMINAL_MOMENTS)

static struct termios terminal_modes(Side to, const struct termios *from) {
  struct termios modes = *from;
  modes.c_lflag = terminal_flags(to, from->c_lflag);
  for (int i = 0; i < NCCS; i++)
    modes.c_cc[terminal_character(to, i)] = from->c_cc[i];
  return modes;
}

int ADAPT(tcgetattr)(int file, struct termios *out) {
  struct termios native = {0};
  int outcome = tcgetattr(file, &native);
  if (outcome == 0)
    *out = terminal_modes(PORTABLE, &native);
  return outcome;
}

int ADAPT(tcsetattr)(int file, int moment, const struct termios *modes) {
  struct termios native = terminal_modes(MIPS, modes);
  return tcsetattr(file, terminal_moment(MIPS, moment), &native);
}

void ADAPT(cfmakeraw)(struct termios *modes) {
  struct termios native = terminal_modes(MIPS, modes);
  cfmakeraw(&native);
  *modes = terminal_modes(PORTABLE, &native);
}
