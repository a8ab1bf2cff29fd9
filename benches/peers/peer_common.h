// Data, timing and checking shared by all the peers, so that they measure alike.
#pragma once
#include <algorithm>
#include <cctype>
#include <chrono>
#include <cmath>
#include <complex>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <string>
#include <vector>

#ifdef __CUDACC__
#define PEER_HD __host__ __device__
#else
#define PEER_HD
#endif

// Element i of random stream `seed`, uniform in [-1, 1). Stateless, so the
// host can recompute any input that the device generated.
PEER_HD inline double rnd(uint64_t seed, uint64_t i) {
  uint64_t z = (i + (seed << 40) + 1) * 0x9e3779b97f4a7c15ull;
  z = (z ^ (z >> 32)) * 0xd6e8feb86659fd93ull;
  z = (z ^ (z >> 32)) * 0xd6e8feb86659fd93ull;
  return double(int64_t(z) >> 11) * (1.0 / 4503599627370496.0);
}

constexpr double kScalar = 0.4;  // stream's multiplier
constexpr float kAlpha = 0.5f;   // saxpy's; a power of two, so FMA changes nothing
constexpr int kSmall = 1024;     // floats in the latency tests (4 KiB)

// Median wall-clock seconds of f(), which must synchronise before it returns.
// Takes `reps` samples, or at least 3 if they have used up a second.
template <class F> double median_s(int warmups, int reps, F &&f) {
  using clock = std::chrono::steady_clock;
  for (int i = 0; i < warmups; ++i) f();
  std::vector<double> t;
  t.reserve(reps);
  double spent = 0;
  while (int(t.size()) < reps && (t.size() < 3 || spent < 1.0)) {
    auto start = clock::now();
    f();
    t.push_back(std::chrono::duration<double>(clock::now() - start).count());
    spent += t.back();
  }
  std::sort(t.begin(), t.end());
  return (t[(t.size() - 1) / 2] + t[t.size() / 2]) / 2;
}

// The command line's words are parts of the names of the rows to run. The name of the Rust benchmark
// that this peer stands beside chooses all its rows, and so does an empty command line.
inline std::vector<std::string> words;
inline void choose_rows(const std::string &benchmark, int count, char **arguments) {
  for (int i = 1; i < count; ++i) {
    std::string word;
    for (unsigned char c : std::string(arguments[i]))
      if (!std::isspace(c)) word += char(std::tolower(c));
    words.push_back(word == benchmark ? "" : word);
  }
}
inline bool wants(const std::string &row) {
  auto is_part = [&](const std::string &word) { return row.find(word) != std::string::npos; };
  return words.empty() || std::any_of(words.begin(), words.end(), is_part);
}
// For rows that are measured together.
inline bool wants_any(const std::vector<std::string> &rows) { return std::any_of(rows.begin(), rows.end(), wants); }
inline const std::vector<std::string> kStreamRows = {"stream_copy", "stream_mul", "stream_add", "stream_triad", "stream_dot"};
inline const std::vector<std::string> kTransferRows = {"update_to_pageable", "update_from_pageable", "map_to_pageable",
                                                       "map_from_pageable", "update_to_pinned", "update_from_pinned"};

inline void report(const std::string &name, double value, const char *unit) {
  std::printf("%s %.3f %s\n", name.c_str(), value, unit);
  std::fflush(stdout);
}

inline int failures = 0;
inline void verify(bool ok, const std::string &what) {
  if (ok) return;
  ++failures;
  std::printf("# VERIFICATION FAILED: %s\n", what.c_str());
}
inline int finish() {
  std::printf("# %s\n", failures ? "SOME RESULTS ARE WRONG" : "all results verified");
  return failures != 0;
}

// Ordinary pageable memory.
template <class T> auto pageable(size_t n) {
  struct Free { void operator()(T *p) const { std::free(p); } };
  std::unique_ptr<T[], Free> p(static_cast<T *>(std::malloc(n * sizeof(T))));
  if (!p) { std::perror("malloc"); std::exit(2); }
  return p;
}

template <class T> void fill_host(T *p, size_t n, uint64_t seed) {
  for (size_t i = 0; i < n; ++i) p[i] = T(rnd(seed, i));
}
inline bool holds_stream(const double *p, size_t n, uint64_t seed) {
  for (size_t i = 0; i < n; ++i)
    if (p[i] != rnd(seed, i)) return false;
  return true;
}

// Starting from a = rnd(1), copy, mul, add and triad leave these multiples of it.
constexpr double kEndB = kScalar, kEndC = 1 + kScalar, kEndA = kEndB + kScalar * kEndC;
inline bool holds_multiple(const double *p, size_t n, double factor) {
  for (size_t i = 0; i < n; ++i)
    if (!(std::fabs(p[i] - factor * rnd(1, i)) <= 1e-14)) return false;
  return true;
}
inline bool dot_is_right(double got, size_t n) {
  long double squares = 0;
  for (size_t i = 0; i < n; ++i) squares += rnd(1, i) * rnd(1, i);
  double want = kEndA * kEndB * double(squares);
  return std::fabs(got - want) <= 1e-9 * want;
}

// x = rnd(1) and y = rnd(2) at first, then `calls` saxpys.
inline bool saxpy_is_right(const float *y, size_t n, int calls) {
  for (size_t i = 0; i < n; ++i)
    if (!(std::fabs(y[i] - (rnd(2, i) + calls * kAlpha * rnd(1, i))) <= 1e-4)) return false;
  return true;
}

// Checks two corners and 126 random elements of the row-major C = A B in extended
// precision. a, b and c take a flat index and return a std::complex<double>.
template <class A, class B, class C>
bool gemm_is_right(size_t n, double tolerance, A a, B b, C c) {
  using Wide = std::complex<long double>;
  for (size_t s = 0; s < 128; ++s) {
    size_t at = s < 2 ? s * (n * n - 1) : size_t(std::fabs(rnd(9, s)) * (n * n - 1));
    Wide want = 0;
    for (size_t k = 0; k < n; ++k) want += Wide(a(at / n * n + k)) * Wide(b(k * n + at % n));
    if (!(std::abs(Wide(c(at)) - want) <= tolerance)) return false;
  }
  return true;
}
// Per term of the sum. The f32 one is meant to be too tight for TF32.
constexpr double kTolF32 = 2.4e-7, kTolF64 = 1e-15;

// The input of both is kSide * kSide floats of rnd(1): a square for the transposition, and rows of kRow for
// softmax. Both checks take samples.
constexpr int kSide = 8192, kRow = 2048;
inline bool transpose_is_right(const float *b) {
  for (size_t at = 0; at < size_t(kSide) * kSide; at += 61)
    if (b[at] != float(rnd(1, at % kSide * kSide + at / kSide))) return false;
  return true;
}
inline bool softmax_is_right(const float *y) {
  for (size_t row = 0; row < size_t(kSide) * kSide; row += 61 * kRow) {
    double sum = 0;
    for (int j = 0; j < kRow; ++j) sum += std::exp(rnd(1, row + j));
    for (int j = 0; j < kRow; ++j)
      if (!(std::fabs(y[row + j] * sum / std::exp(rnd(1, row + j)) - 1) <= 1e-4)) return false;
  }
  return true;
}
