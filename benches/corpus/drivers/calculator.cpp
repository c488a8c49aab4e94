// A library that throws and catches inside itself: it evaluates sums and products, and reports what is wrong with one.
#include <cctype>
#include <cstdio>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>

namespace {

struct SyntaxError : std::runtime_error {
  size_t column;
  SyntaxError(const std::string &what, size_t column) : runtime_error(what), column(column) {}
};

const std::map<std::string, long long> CONSTANTS = {{"kilo", 1000}, {"dozen", 12}};

struct Node {
  virtual ~Node() = default;
  virtual long long value() const = 0;
};

struct Number : Node {
  long long own;
  explicit Number(long long own) : own(own) {}
  long long value() const override { return own; }
};

struct Operation : Node {
  char sign;
  std::unique_ptr<Node> left, right;
  Operation(char sign, std::unique_ptr<Node> left, std::unique_ptr<Node> right)
      : sign(sign), left(std::move(left)), right(std::move(right)) {}
  long long value() const override {
    long long a = left->value(), b = right->value();
    if (sign == '/' && !b)
      throw std::domain_error("division by zero");
    return sign == '+' ? a + b : sign == '-' ? a - b : sign == '*' ? a * b : a / b;
  }
};

struct Parser {
  std::string text;
  size_t at = 0;

  std::unique_ptr<Node> atom() {
    if (text[at] == '(') {
      at++;
      auto inner = chain("+-");
      if (text[at] != ')')
        throw SyntaxError("a bracket is open", at);
      return at++, std::move(inner);
    }
    std::string word;
    while (std::isalnum(text[at]))
      word += text[at++];
    if (word.empty())
      throw SyntaxError("a value is missing", at);
    return std::make_unique<Number>(std::isdigit(word[0]) ? std::stoll(word) : CONSTANTS.at(word));
  }

  std::unique_ptr<Node> chain(const std::string &signs) {
    auto operand = [&] { return signs == "+-" ? chain("*/") : atom(); };
    auto left = operand();
    while (signs.find(text[at]) != std::string::npos) {
      char sign = text[at++];
      left = std::make_unique<Operation>(sign, std::move(left), operand());
    }
    return left;
  }
};

} // namespace

extern "C" void calculate(const char *text, char *answer, size_t size) {
  try {
    std::snprintf(answer, size, "%lld", Parser{text}.chain("+-")->value());
  } catch (const SyntaxError &error) {
    std::snprintf(answer, size, "%s at column %zu", error.what(), error.column);
  } catch (const std::exception &error) {
    std::snprintf(answer, size, "%s", error.what());
  }
}
