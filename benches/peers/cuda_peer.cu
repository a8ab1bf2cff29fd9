// Plain CUDA baseline. Prints `name value unit`; `#` starts a comment.
// nvcc -O3 -arch=sm_90 cuda_peer.cu
#include "cuda_common.h"
#include <cstring>

using cplx = std::complex<double>;

static int sm_count;

// Tests that allocate run twice: pooled (the tuned form), then with cudaMalloc.
static std::string label(const char *name, bool pooled) { return std::string(name) + (pooled ? "" : "_cudamalloc"); }

template <class T> PEER_HD T element(uint64_t seed, size_t i) { return T(rnd(seed, i)); }
template <> PEER_HD double2 element<double2>(uint64_t seed, size_t i) { return {rnd(seed, i), rnd(seed + 10, i)}; }
static cplx widen(float v) { return double(v); }
static cplx widen(double2 v) { return {v.x, v.y}; }

template <class T> __global__ void fill_kernel(T *p, size_t n, uint64_t seed) {
  size_t i = size_t(blockIdx.x) * kBlock + threadIdx.x;
  if (i < n) p[i] = element<T>(seed, i);
}
template <class T> static void fill_device(T *p, size_t n, uint64_t seed) {
  fill_kernel<<<blocks(n), kBlock, 0, queue>>>(p, n, seed);
}

// ---- Latency

__global__ void empty_kernel() {}
__global__ void add_small(const float *a, const float *b, float *c) {
  int i = blockIdx.x * kBlock + threadIdx.x;
  c[i] = a[i] + b[i];
}

static void latency() {
  if (wants("empty_region")) report("empty_region", 1e6 * median_s(200, 5000, [] {
    empty_kernel<<<1, 1, 0, queue>>>();
    wait_for_gpu();
  }), "us");

  constexpr int kBurst = 10000;
  if (wants("async_launch")) report("async_launch", 1e6 / kBurst * median_s(1, 9, [] {
    for (int i = 0; i < kBurst; ++i) empty_kernel<<<1, 1, 0, queue>>>();
    wait_for_gpu();
  }), "us");

  std::vector<float> a(kSmall), b(kSmall), c(kSmall);
  auto right = [&] {
    for (int i = 0; i < kSmall; ++i)
      if (c[i] != a[i] + b[i]) return false;
    return true;
  };
  fill_host(a.data(), kSmall, 1);
  fill_host(b.data(), kSmall, 2);
  if (wants("present3_region")) {
    Buffer<float> da(kSmall), db(kSmall), dc(kSmall);
    upload(da.p, a.data(), kSmall);
    upload(db.p, b.data(), kSmall);
    report("present3_region", 1e6 * median_s(200, 5000, [&] {
      add_small<<<blocks(kSmall), kBlock, 0, queue>>>(da.p, db.p, dc.p);
      wait_for_gpu();
    }), "us");
    download(c.data(), dc.p, kSmall);
    wait_for_gpu();
    verify(right(), "present3_region");
  }
  for (bool pooled : {true, false}) {
    if (!wants(label("fresh3_region", pooled))) continue;
    fill_host(a.data(), kSmall, 3 + pooled);
    report(label("fresh3_region", pooled), 1e6 * median_s(100, 5000, [&] {
      Buffer<float> da(kSmall, pooled), db(kSmall, pooled), dc(kSmall, pooled);
      upload(da.p, a.data(), kSmall);
      upload(db.p, b.data(), kSmall);
      add_small<<<blocks(kSmall), kBlock, 0, queue>>>(da.p, db.p, dc.p);
      download(c.data(), dc.p, kSmall);
      wait_for_gpu();
    }), "us");
    verify(right(), label("fresh3_region", pooled));
  }
}

// ---- Stream: 16-byte accesses; the length is a multiple of 2 * kBlock

enum class Op { Copy, Mul, Add, Triad };
template <Op op>
__global__ void stream_kernel(double2 *__restrict__ out, const double2 *__restrict__ x, const double2 *__restrict__ y) {
  size_t i = size_t(blockIdx.x) * kBlock + threadIdx.x;
  double2 u = x[i];
  if constexpr (op == Op::Mul) u = {kScalar * u.x, kScalar * u.y};
  if constexpr (op == Op::Add || op == Op::Triad) {
    constexpr double s = op == Op::Add ? 1 : kScalar;
    double2 v = y[i];
    u = {u.x + s * v.x, u.y + s * v.y};
  }
  out[i] = u;
}

// Writes one sum per block, straight into pinned host memory.
__global__ void dot_kernel(const double2 *__restrict__ x, const double2 *__restrict__ y, unsigned pairs, double *partial) {
  double sum = 0;
#pragma unroll 4
  for (unsigned i = blockIdx.x * kBlock + threadIdx.x; i < pairs; i += gridDim.x * kBlock) {
    double2 u = x[i], v = y[i];
    sum += u.x * v.x + u.y * v.y;
  }
  __shared__ double warps[kBlock / 32];
  for (int d = 16; d; d /= 2) sum += __shfl_down_sync(~0u, sum, d);
  if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = sum;
  __syncthreads();
  if (threadIdx.x == 0) {
    for (int w = 1; w < kBlock / 32; ++w) sum += warps[w];
    partial[blockIdx.x] = sum;
  }
}

static void stream(size_t n, double *host) {
  Buffer<double> a(n), b(n), c(n);
  auto *a2 = reinterpret_cast<double2 *>(a.p), *b2 = reinterpret_cast<double2 *>(b.p), *c2 = reinterpret_cast<double2 *>(c.p);
  double gb = 1e-9 * n * sizeof(double);
  fill_device(a.p, n, 1);

  int resident = 0;
  CK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident, dot_kernel, kBlock, 0));
  int grid = resident * sm_count;
  Pinned<double> partial(grid);

  auto measure = [&](const char *name, int arrays, auto kernel, double2 *out, const double2 *x, const double2 *y) {
    report(name, arrays * gb / median_s(3, 21, [&] {
      kernel<<<blocks(n / 2), kBlock, 0, queue>>>(out, x, y);
      wait_for_gpu();
    }), "GB/s");
  };
  measure("stream_copy", 2, stream_kernel<Op::Copy>, c2, a2, nullptr);
  measure("stream_mul", 2, stream_kernel<Op::Mul>, b2, c2, nullptr);
  measure("stream_add", 3, stream_kernel<Op::Add>, c2, a2, b2);
  measure("stream_triad", 3, stream_kernel<Op::Triad>, a2, b2, c2);

  double dot = 0;
  report("stream_dot", 2 * gb / median_s(3, 21, [&] {
    dot_kernel<<<grid, kBlock, 0, queue>>>(a2, b2, unsigned(n / 2), partial.p);
    wait_for_gpu();
    dot = 0;
    for (int i = 0; i < grid; ++i) dot += partial.p[i];
  }), "GB/s");
  verify(dot_is_right(dot, n), "stream_dot");

  download(host, a.p, n);  // a depends on all four kernels
  wait_for_gpu();
  verify(holds_multiple(host, n, kEndA), "stream");
}

// ---- Transfers: map_* include cudaMalloc and cudaFree; update_* are the copy alone

static void round_trip(const std::string &kind, size_t n, double *host, uint64_t seed) {
  double gb = 1e-9 * n * sizeof(double);
  Buffer<double> d(n);
  fill_host(host, n, seed);
  report("update_to_" + kind, gb / median_s(1, 7, [&] { upload(d.p, host, n), wait_for_gpu(); }), "GB/s");
  std::memset(host, 0, n * sizeof(double));
  report("update_from_" + kind, gb / median_s(1, 7, [&] { download(host, d.p, n), wait_for_gpu(); }), "GB/s");
  verify(holds_stream(host, n, seed), "round trip, " + kind);
}

static void transfers(size_t n, double *host) {
  double gb = 1e-9 * n * sizeof(double), last = 0;
  round_trip("pageable", n, host, 3);
  report("map_to_pageable", gb / median_s(1, 7, [&] {
    Buffer<double> d(n);
    upload(d.p, host, n);
    download(&last, d.p + n - 1, 1);
    wait_for_gpu();
  }), "GB/s");
  verify(last == rnd(3, n - 1), "map_to_pageable");
  report("map_from_pageable", gb / median_s(1, 7, [&] {
    Buffer<double> d(n);
    fill_device(d.p, n, 2);
    download(host, d.p, n);
    wait_for_gpu();
  }), "GB/s");
  verify(holds_stream(host, n, 2), "map_from_pageable");
  round_trip("pinned", n, Pinned<double>(n).p, 4);
}

__global__ void saxpy_kernel(const float4 *__restrict__ x, float4 *__restrict__ y) {
  size_t i = size_t(blockIdx.x) * kBlock + threadIdx.x;
  float4 u = x[i], v = y[i];
  y[i] = {v.x + kAlpha * u.x, v.y + kAlpha * u.y, v.z + kAlpha * u.z, v.w + kAlpha * u.w};
}

static void saxpy(size_t n) {
  auto x = pageable<float>(n), y = pageable<float>(n);
  fill_host(x.get(), n, 1);
  fill_host(y.get(), n, 2);
  int calls = 0;
  for (bool pooled : {true, false})
    report(label("saxpy_e2e", pooled), 1e3 * median_s(1, 9, [&] {
      Buffer<float> dx(n, pooled), dy(n, pooled);
      upload(dx.p, x.get(), n);
      upload(dy.p, y.get(), n);
      saxpy_kernel<<<blocks(n / 4), kBlock, 0, queue>>>(reinterpret_cast<float4 *>(dx.p), reinterpret_cast<float4 *>(dy.p));
      download(y.get(), dy.p, n);
      wait_for_gpu();
      ++calls;
    }), "ms");
  verify(saxpy_is_right(y.get(), n, calls), "saxpy_e2e");
}

// ---- A program's first region with real data. Each sample is a new process, which has run the kernel on one element.

__global__ void add_kernel(const float *a, const float *b, float *c, size_t n) {
  size_t i = size_t(blockIdx.x) * kBlock + threadIdx.x;
  if (i < n) c[i] = a[i] + b[i];
}

static int first_copies_sample(size_t n) {
  open_gpu();
  std::vector<float> a(n), b(n), c(n);
  fill_host(a.data(), n, 1);
  fill_host(b.data(), n, 2);
  fill_host(c.data(), n, 3);
  double seconds = 0;
  for (size_t len : {size_t(1), n}) {
    float *da, *db, *dc;  // never freed, as that would add to the time
    seconds = median_s(0, 1, [&] {
      for (float **p : {&da, &db, &dc}) CK(cudaMalloc(p, len * sizeof(float)));
      upload(da, a.data(), len);
      upload(db, b.data(), len);
      add_kernel<<<blocks(len), kBlock, 0, queue>>>(da, db, dc, len);
      download(c.data(), dc, len);
      wait_for_gpu();
    });
  }
  for (size_t i = 0; i < n; ++i)
    if (c[i] != a[i] + b[i]) return 1;
  std::printf("%.9f\n", seconds);
  return 0;
}

static void first_copies(const char *program) {
  setenv("PEER", program, 1);
  for (int mebibytes : {4, 32, 128}) {
    std::string size = std::to_string(mebibytes), name = "first_copies_" + size;
    if (!wants(name)) continue;
    std::vector<double> times(5);
    for (double &seconds : times) {
      FILE *child = popen(("FIRST_COPIES=" + size + " \"$PEER\"").c_str(), "r");
      verify(child && std::fscanf(child, "%lf", &seconds) == 1 && pclose(child) == 0, name);
    }
    std::sort(times.begin(), times.end());
    report(name, 1e3 * times[2], "ms");
  }
}

// ---- GEMM, row-major; n is a multiple of 32

__device__ inline void accumulate(float &s, float a, float b) { s = fmaf(a, b, s); }
__device__ inline void accumulate(double2 &s, double2 a, double2 b) {
  s.x = fma(a.x, b.x, fma(-a.y, b.y, s.x));
  s.y = fma(a.x, b.y, fma(a.y, b.x, s.y));
}
template <class T>
__global__ void naive_gemm_kernel(const T *__restrict__ a, const T *__restrict__ b, T *__restrict__ c, int n) {
  int i = blockIdx.y * blockDim.y + threadIdx.y, j = blockIdx.x * blockDim.x + threadIdx.x;
  T sum{};
  for (int k = 0; k < n; ++k) accumulate(sum, a[i * n + k], b[k * n + j]);
  c[i * n + j] = sum;
}

// Returns the FLOP/s of launch(a, b, c), having checked its result.
template <class T, class Launch> static double gemm_rate(const std::string &name, int n, int reps, Launch launch) {
  size_t len = size_t(n) * n;
  Buffer<T> a(len), b(len), c(len);
  fill_device(a.p, len, 1);
  fill_device(b.p, len, 2);
  fill_device(c.p, len, 3);
  double t = median_s(3, reps, [&] { launch(a.p, b.p, c.p), wait_for_gpu(); });

  verify(gemm_is_right(n, n * (std::is_same_v<T, float> ? kTolF32 : kTolF64),
                       [](size_t i) { return widen(element<T>(1, i)); },
                       [](size_t i) { return widen(element<T>(2, i)); },
                       [&](size_t i) { T v; download(&v, c.p + i, 1); wait_for_gpu(); return widen(v); }),
         name);
  return (std::is_same_v<T, double2> ? 8.0 : 2.0) * len * n / t;
}

template <class T> static void naive_gemm(const char *name, int n) {
  report(name, 1e-9 * gemm_rate<T>(name, n, 7, [n](const T *a, const T *b, T *c) {
    naive_gemm_kernel<<<dim3(n / 32, n / 8), dim3(32, 8), 0, queue>>>(a, b, c, n);
  }), "GFLOP/s");
}

// ---- Kernels that use shared memory

__global__ void transpose_kernel(const float *__restrict__ a, float *__restrict__ b, int n) {
  __shared__ float tile[32][33];
  int top = blockIdx.y * 32, left = blockIdx.x * 32, x = threadIdx.x;
  for (int y = 0; y < 32; y += 8) tile[y + threadIdx.y][x] = a[(left + y + threadIdx.y) * n + top + x];
  __syncthreads();
  for (int y = 0; y < 32; y += 8) b[(top + y + threadIdx.y) * n + left + x] = tile[x][y + threadIdx.y];
}

// A block for each row.
__global__ void softmax_kernel(const float *__restrict__ x, float *__restrict__ y, int n) {
  x += size_t(blockIdx.x) * n, y += size_t(blockIdx.x) * n;
  float sum = 0;
  for (int j = threadIdx.x; j < n; j += kBlock) sum += expf(x[j]);
  __shared__ float warps[kBlock / 32];
  for (int d = 16; d; d /= 2) sum += __shfl_down_sync(~0u, sum, d);
  if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = sum;
  __syncthreads();
  sum = 0;
  for (int w = 0; w < kBlock / 32; ++w) sum += warps[w];
  for (int j = threadIdx.x; j < n; j += kBlock) y[j] = expf(x[j]) / sum;
}

static void team_kernels() {
  size_t len = size_t(kSide) * kSide;
  Buffer<float> in(len), out(len);
  auto host = pageable<float>(len);
  fill_device(in.p, len, 1);
  auto measure = [&](const char *name, auto launch, auto is_right) {
    report(name, 2e-9 * len * sizeof(float) / median_s(3, 21, [&] { launch(), wait_for_gpu(); }), "GB/s");
    download(host.get(), out.p, len);
    wait_for_gpu();
    verify(is_right(host.get()), name);
  };
  measure("transpose", [&] {
    transpose_kernel<<<dim3(kSide / 32, kSide / 32), dim3(32, 8), 0, queue>>>(in.p, out.p, kSide);
  }, transpose_is_right);
  measure("softmax", [&] {
    softmax_kernel<<<unsigned(len / kRow), kBlock, 0, queue>>>(in.p, out.p, kRow);
  }, softmax_is_right);
}

int main(int count, char **arguments) {
  choose_rows("offload", count, arguments);
  if (const char *mebibytes = std::getenv("FIRST_COPIES")) return first_copies_sample(std::atol(mebibytes) << 18);
  first_copies(arguments[0]);
  cudaDeviceProp device;
  CK(cudaGetDeviceProperties(&device, 0));
  sm_count = device.multiProcessorCount;
  std::printf("# %s, %d SMs, CUDA %d\n", device.name, sm_count, CUDART_VERSION);
  open_gpu();
  cudaMemPool_t pool;
  uint64_t keep_everything = UINT64_MAX;
  CK(cudaDeviceGetDefaultMemPool(&pool, 0));
  CK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep_everything));

  size_t n = size_t(1) << 27;
  latency();
  if (wants_any(kStreamRows)) stream(n, pageable<double>(n).get());
  if (wants_any(kTransferRows)) transfers(n, pageable<double>(n).get());
  if (wants("saxpy_e2e")) saxpy(n / 2);
  if (wants("naive_gemm_f32")) naive_gemm<float>("naive_gemm_f32", 4096);
  if (wants("naive_gemm_c64")) naive_gemm<double2>("naive_gemm_c64", 2048);
  if (wants_any({"transpose", "softmax"})) team_kernels();
  return finish();
}
