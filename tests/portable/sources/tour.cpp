// Uses much of the language and of its library. Any right build prints the same.
#include <algorithm>
#include <atomic>
#include <charconv>
#include <condition_variable>
#include <coroutine>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <filesystem>
#include <fstream>
#include <functional>
#include <future>
#include <iomanip>
#include <iostream>
#include <map>
#include <memory>
#include <mutex>
#include <sstream>
#include <thread>
#include <typeinfo>
#include <variant>
#include <vector>

struct Noisy {
  std::string name;
  explicit Noisy(std::string name) : name(std::move(name)) { std::printf("+%s ", this->name.c_str()); }
  ~Noisy() { std::printf("-%s%s ", name.c_str(), std::uncaught_exceptions() ? "!" : ""); }
};

Noisy global("global");
thread_local Noisy of_thread("thread");
std::mutex lock;

struct Shape {
  virtual ~Shape() = default;
  virtual double area() const = 0;
};
struct Named : virtual Shape {
  long long id = 1LL << 40;
  virtual std::string name() const { return "named"; }
};
struct Square : virtual Shape {
  double side = 1.5;
  double area() const override { return side * side; }
};
struct Tile : Named, Square {
  std::string name() const override { return "tile"; }
  int plain(int n) const { return n + 1; }
};

static void objects() {
  std::unique_ptr<Shape> shape = std::make_unique<Tile>();
  auto *named = dynamic_cast<Named *>(shape.get());
  auto virtual_member = &Named::name;
  auto plain_member = &Tile::plain;
  Shape &any = *shape;
  std::printf("%s %lld %.2f %d %s\n", (named->*virtual_member)().c_str(), named->id, shape->area(),
              (dynamic_cast<Tile &>(any).*plain_member)(1), typeid(any).name());
}

struct Failure : std::runtime_error, Square {
  using runtime_error::runtime_error;
};

[[gnu::noinline]] static double descend(int depth, double kept) {
  Noisy frame(std::to_string(depth));
  if (!depth)
    throw Failure("deep");
  return descend(depth - 1, kept * 2) + kept;
}

struct CatchesInside {
  ~CatchesInside() {
    try {
      descend(1, 0);
    } catch (const std::exception &) {
      std::printf("inner ");
    }
  }
};

static void exceptions() {
  volatile double seed = 0.25;
  double kept = seed * 3;
  try {
    CatchesInside guard;
    descend(2, kept);
  } catch (int) {
    std::abort();
  } catch (const Square &square) {
    std::printf("%.2f %.2f\n", square.area(), kept);
  }
  std::exception_ptr stored;
  try {
    try {
      std::vector<int>(1).at(1);
    } catch (...) {
      std::throw_with_nested(std::logic_error("outer"));
    }
  } catch (...) {
    stored = std::current_exception();
  }
  try {
    std::rethrow_exception(stored);
  } catch (const std::logic_error &error) {
    try {
      std::rethrow_if_nested(error);
    } catch (const std::out_of_range &) {
      std::printf("%s nested\n", error.what());
    }
  }
}

// A 32-bit target returns such a struct otherwise than its member.
struct One { float value; };
struct Pair { float x, y; };
template <typename T> struct Box { T first, second; };
struct Derived : Pair { double z; };
extern "C" [[gnu::noinline]] One make_one(float value) { return {value}; }
[[gnu::noinline]] static Box<float> halves(Box<int> in) { return {in.first / 2.f, in.second / 2.f}; }
[[gnu::noinline]] static Derived widen(Pair in) { return {in, in.x + in.y}; }
One global_one = make_one(2.5f);

static long double total(int count, ...) {
  std::va_list list;
  va_start(list, count);
  long double sum = 0;
  while (count--)
    sum += va_arg(list, Box<double>).second;
  va_end(list);
  return sum;
}

static void values() {
  static One local = make_one(3.5f);
  Noisy guard("values");
  Box<float> box = halves({3, 5});
  Derived derived = widen({1, 2});
  std::printf("%g %g %g %g %g %g %d %Lg\n", global_one.value, local.value, box.first, box.second, derived.y, derived.z,
              std::div(7, 2).rem, total(2, Box<double>{1, 2}, Box<double>{3, 4}));
}

struct Counter {
  struct promise_type {
    long long value;
    Counter get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
    std::suspend_always initial_suspend() { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    std::suspend_always yield_value(long long next) { return value = next, std::suspend_always(); }
    void return_void() {}
    void unhandled_exception() { value = -1; }
  };
  std::coroutine_handle<promise_type> handle;
};

static Counter count() {
  for (long long n = 1; n < 1LL << 40; n <<= 17)
    co_yield n;
  throw 0;
}

static void library() {
  std::map<std::string, std::variant<int, double>> table{{"b", 1.5}, {"a", 2}};
  std::ostringstream text;
  for (auto &[key, value] : table)
    std::visit([&, key = key](auto number) { text << key << '=' << std::setw(5) << std::showpoint << number << ' '; }, value);
  for (Counter counter = count(); !counter.handle.done() || (counter.handle.destroy(), false);)
    counter.handle.resume(), text << counter.handle.promise().value << ' ';
  std::ofstream("tour.txt") << "12 0.5";
  int whole;
  long double part;
  std::ifstream("tour.txt") >> whole >> part;
  std::cout << text.str() << whole + part << ' ' << std::filesystem::file_size("tour.txt") << std::endl;
  try {
    std::filesystem::remove("tour.txt");
    (void)std::filesystem::file_size("tour.txt");
  } catch (const std::filesystem::filesystem_error &error) {
    std::cout << (error.code() == std::errc::no_such_file_or_directory) << std::endl;
  }
}

static void threads() {
  std::atomic<int> made = 0;
  std::vector<std::thread> all;
  for (int i = 0; i < 4; i++)
    all.emplace_back([&] { static int once = (std::this_thread::sleep_for(std::chrono::milliseconds(20)), ++made); });
  for (std::thread &thread : all)
    thread.join();
  std::thread([] { std::printf("%s ", of_thread.name.c_str()); }).join();
  std::condition_variable never;
  std::unique_lock held(lock);
  bool is_late = never.wait_for(held, std::chrono::milliseconds(1)) == std::cv_status::timeout;
  try {
    std::async(std::launch::async, [] { throw 7; }).get();
  } catch (int number) {
    std::printf("%d %d %d\n", made.load(), is_late, number);
  }
}

extern "C" int run() {
  objects(), exceptions(), values(), library(), threads();
  return 42;
}
