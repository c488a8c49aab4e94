// Throws from deep inside yaml-cpp many times, through frames with and without clean-ups.
#include "yaml-cpp/yaml.h"

int main() {
  int missed = 5000;
  for (int round = missed; round > 0; round--) {
    try {
      YAML::Load("[[{a: [*unknown]}]]");
    } catch (const YAML::ParserException &) {
      missed--;
    }
  }
  return missed != 0;
}
