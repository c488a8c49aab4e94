#include <coroutine>
#include <cstdio>
#include <exception>
#include <utility>

namespace {

struct Noisy {
  int name;
  ~Noisy() { std::printf("~%d ", name); }
};

struct Task {
  struct promise_type {
    int value = 0;
    std::exception_ptr fault;
    std::coroutine_handle<> waiting = std::noop_coroutine();

    struct HandBack : std::suspend_always {
      auto await_suspend(std::coroutine_handle<promise_type> own) noexcept { return own.promise().waiting; }
    };
    Task get_return_object() { return Task{std::coroutine_handle<promise_type>::from_promise(*this)}; }
    std::suspend_always initial_suspend() { return {}; }
    HandBack final_suspend() noexcept { return {}; }
    std::suspend_always yield_value(int next) { return value = next, std::suspend_always{}; }
    void return_value(int last) { value = last; }
    void unhandled_exception() { fault = std::current_exception(); }
  };

  std::coroutine_handle<promise_type> handle;

  explicit Task(std::coroutine_handle<promise_type> handle) : handle(handle) {}
  Task(Task &&other) : handle(std::exchange(other.handle, {})) {}
  ~Task() { if (handle) handle.destroy(); }
  bool await_ready() { return false; }
  std::coroutine_handle<> await_suspend(std::coroutine_handle<> waiting) {
    handle.promise().waiting = waiting;
    return handle;
  }
  int await_resume() {
    if (handle.promise().fault) std::rethrow_exception(handle.promise().fault);
    return handle.promise().value;
  }
};

template <int N> Task leaf(int value) {
  if (value == 40 + N) throw value;
  co_return value * N;
}

template <int N> Task gather(int count) {
  Noisy outer{N};
  int sum = 0;
  for (int i = 0; i < count; i++) {
    try {
      sum += co_await leaf<N>(i);
    } catch (int thrown) {
      Noisy inner{thrown};
      sum -= thrown;
    }
  }
  co_return sum;
}

template <int N> Task numbers() {
  Noisy first{N};
  co_yield N;
  Noisy second{N + 10};
  for (int a = 1, b = N;; a = std::exchange(b, a + b)) co_yield a;
}

template <int N> void show() {
  Task sum = gather<N>(100), series = numbers<N>();
  sum.handle.resume();
  for (int i = 0; i < N * N; i++) series.handle.resume();
  std::printf("%d %d\n", sum.await_resume(), series.await_resume());
}

}  // namespace

void run() { show<1>(), show<2>(), show<3>(); }
