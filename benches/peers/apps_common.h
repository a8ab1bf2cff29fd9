// Data and checks for the peers of benches/apps. Each function does what its namesake in benches/apps/main.rs does.
#pragma once
#include "cuda_common.h"
#include <thread>

using std::vector;

inline size_t random_below(size_t limit, uint64_t seed, size_t i) { return size_t((rnd(seed, i) + 1) / 2 * double(limit)); }

template <class F> void in_parallel(size_t len, F f) {
  size_t count = std::max(1u, std::min(16u, std::thread::hardware_concurrency()));
  vector<std::thread> threads;
  for (size_t t = 0; t < count; ++t)
    threads.emplace_back([=] {
      for (size_t i = len * t / count; i < len * (t + 1) / count; ++i) f(i);
    });
  for (auto &thread : threads) thread.join();
}
template <class T, class F> vector<T> generate(size_t len, F element) {
  vector<T> values(len);
  in_parallel(len, [&](size_t i) { values[i] = element(i); });
  return values;
}
template <class T> vector<T> randoms(uint64_t seed, size_t len) {
  return generate<T>(len, [=](size_t i) { return T(rnd(seed, i)); });
}

template <class F> bool holds_for_samples(size_t len, F is_right) {
  for (size_t sample = 0; sample < 1000; ++sample)
    if (!is_right(random_below(len, 9, sample))) return false;
  return is_right(0) && is_right(len - 1);
}
inline bool is_near(double got, double want, double tolerance) { return std::fabs(got - want) <= tolerance; }

// Device memory that starts as zeros, or as a copy of a vector.
template <class T> struct Array : Buffer<T> {
  size_t len;
  explicit Array(size_t len) : Buffer<T>(len), len(len) { clear(); }
  explicit Array(const vector<T> &values) : Buffer<T>(values.size()), len(values.size()) {
    upload(this->p, values.data(), len);
    wait_for_gpu();
  }
  void clear() { CK(cudaMemsetAsync(this->p, 0, len * sizeof(T), queue)); }
  T at(size_t i) const {
    T value;
    download(&value, this->p + i, 1);
    wait_for_gpu();
    return value;
  }
  vector<T> all() const {
    vector<T> values(len);
    download(values.data(), this->p, len);
    wait_for_gpu();
    return values;
  }
};

template <class F> void time_row(const std::string &name, F launch, int warmups = 2, int samples = 11) {
  wait_for_gpu();
  report(name, 1e6 * median_s(warmups, samples, [&] { launch(), wait_for_gpu(); }), "us");
}

// Blocks of 32 by 8 threads, enough for a square or a box.
static const dim3 kTile(32, 8);
static dim3 tiles(size_t side, size_t depth = 1) { return dim3(unsigned((side + 31) / 32), unsigned((side + 7) / 8), unsigned(depth)); }
