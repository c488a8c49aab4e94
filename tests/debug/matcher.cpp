// A library that is nearly all the standard library's regular expressions and containers.
#include <deque>
#include <map>
#include <regex>
#include <string>
#include <unordered_map>
#include <vector>

static std::string sample(int round) {
  std::string text;
  for (int word = 0; word < 6; word++)
    text += "user" + std::to_string(round * 37 + word) + "@example.org, a line of plain words; ";
  return text;
}

extern "C" __attribute__((visibility("default"))) int run(int round) {
  static const char *const patterns[] = {R"((\w+)@(\w+)\.(org|com))", "[a-f]+[^ ]{1,3}", R"((?:\d{2,}|plain)\b)", "(l.ne|w[aeiou]rds?);?"};
  std::regex pattern(patterns[round % 4], round % 3 ? std::regex::ECMAScript : std::regex::icase);
  std::string text = sample(round);
  std::map<std::string, std::vector<int>> places;
  std::unordered_map<int, std::deque<std::string>> by_length;
  for (std::sregex_iterator at(text.begin(), text.end(), pattern), end; at != end; ++at) {
    places[at->str()].push_back(at->position());
    by_length[at->length()].push_front(at->prefix());
  }
#ifdef CHANGED
  places.erase(text);
#endif
  return places.size() + by_length.size() + std::regex_replace(text, pattern, "<$&>").size();
}
