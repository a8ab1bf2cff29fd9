// Naive CUDA for benches/apps/dense.rs: a thread for each result. Only gemm_fused fuses, as on the Rust side.
// nvcc -std=c++17 -O3 -arch=sm_90 -fmad=false dense_peer.cu
#include "apps_common.h"

enum class Product { Plain, Fused, Transposed, MinPlus };

template <Product kind, class T> PEER_HD T product_element(const T *a, const T *b, int i, int j, int n) {
  T sum = kind == Product::MinPlus ? T(INFINITY) : T(0);
  for (int p = 0; p < n; ++p) {
    if constexpr (kind == Product::Plain) sum += a[i * n + p] * b[p * n + j];
    if constexpr (kind == Product::Fused) sum = fmaf(a[i * n + p], b[p * n + j], sum);
    if constexpr (kind == Product::Transposed) sum += a[i * n + p] * b[j * n + p];
    if constexpr (kind == Product::MinPlus) sum = fminf(sum, a[i * n + p] + b[p * n + j]);
  }
  return sum;
}
template <Product kind, class T>
__global__ void product_kernel(const T *__restrict__ a, const T *__restrict__ b, T *__restrict__ c, int n) {
  int i = blockIdx.y * blockDim.y + threadIdx.y, j = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n && j < n) c[i * n + j] = product_element<kind>(a, b, i, j, n);
}

template <Product kind, class T> static void product(const std::string &name, int n) {
  if (!wants(name)) return;
  size_t len = size_t(n) * n;
  vector<T> a = randoms<T>(1, len), b = randoms<T>(2, len);
  Array<T> da(a), db(b), c(len);
  int samples = n <= 512 ? 1001 : 7;
  time_row(name, [&] { product_kernel<kind><<<tiles(n), kTile, 0, queue>>>(da.p, db.p, c.p, n); }, 1 + samples / 10, samples);
  verify(holds_for_samples(len, [&](size_t at) {
    return is_near(c.at(at), product_element<kind>(a.data(), b.data(), int(at / n), int(at % n), n), 2.4e-7 * n);
  }), name);
}

PEER_HD inline float distance(const float *x, const float *y, int d) {
  float sum = 0;
  for (int p = 0; p < d; ++p) sum += (x[p] - y[p]) * (x[p] - y[p]);
  return sqrtf(sum);
}
__global__ void distances_kernel(const float *__restrict__ x, const float *__restrict__ y, float *__restrict__ out, int n, int d) {
  int i = blockIdx.y * blockDim.y + threadIdx.y, j = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n && j < n) out[i * n + j] = distance(x + i * d, y + j * d, d);
}

static void distances() {
  int n = 8192, d = 100;
  vector<float> x = randoms<float>(1, n * d), y = randoms<float>(2, n * d);
  Array<float> dx(x), dy(y), out(size_t(n) * n);
  time_row("distances", [&] { distances_kernel<<<tiles(n), kTile, 0, queue>>>(dx.p, dy.p, out.p, n, d); });
  verify(holds_for_samples(out.len, [&](size_t at) {
    return is_near(out.at(at), distance(&x[at / n * d], &y[at % n * d], d), 1e-5);
  }), "distances");
}

// A body's w is its mass.
PEER_HD inline float3 acceleration(float4 of, const float4 *bodies, int n) {
  float3 sum = {0, 0, 0};
  for (int j = 0; j < n; ++j) {
    float4 other = bodies[j];
    float x = other.x - of.x, y = other.y - of.y, z = other.z - of.z;
    float square = x * x + y * y + z * z + 1e-3f, pull = other.w / (square * sqrtf(square));
    sum = {sum.x + pull * x, sum.y + pull * y, sum.z + pull * z};
  }
  return sum;
}
__global__ void n_body_kernel(const float4 *__restrict__ bodies, float3 *__restrict__ out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = acceleration(bodies[i], bodies, n);
}

static void n_body() {
  int n = 1 << 17;
  auto bodies = generate<float4>(n, [=](size_t i) {
    return float4{float(rnd(1, i)), float(rnd(2, i)), float(rnd(3, i)), float((1.5 + rnd(4, i)) / n)};
  });
  Array<float4> in(bodies);
  Array<float3> out(n);
  time_row("n_body", [&] { n_body_kernel<<<blocks(n), kBlock, 0, queue>>>(in.p, out.p, n); }, 1, 5);
  verify(holds_for_samples(n, [&](size_t i) {
    float3 got = out.at(i), want = acceleration(bodies[i], bodies.data(), n);
    return is_near(got.x, want.x, 1e-4) && is_near(got.y, want.y, 1e-4) && is_near(got.z, want.z, 1e-4);
  }), "n_body");
}

constexpr int kFilter = 9;
PEER_HD inline float filtered(const float *image, const float *filter, int i, int j, int pitch) {
  float sum = 0;
  for (int y = 0; y < kFilter; ++y)
    for (int x = 0; x < kFilter; ++x) sum += image[(i + y) * pitch + j + x] * filter[y * kFilter + x];
  return sum;
}
__global__ void convolution_kernel(const float *__restrict__ image, const float *__restrict__ filter, float *__restrict__ out, int n) {
  int i = blockIdx.y * blockDim.y + threadIdx.y, j = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n && j < n) out[i * n + j] = filtered(image, filter, i, j, n + kFilter - 1);
}

static void convolution() {
  int n = 4096, pitch = n + kFilter - 1;
  vector<float> image = randoms<float>(1, pitch * pitch), filter = randoms<float>(2, kFilter * kFilter);
  Array<float> in(image), weights(filter), out(size_t(n) * n);
  time_row("convolution", [&] { convolution_kernel<<<tiles(n), kTile, 0, queue>>>(in.p, weights.p, out.p, n); });
  verify(holds_for_samples(out.len, [&](size_t at) {
    return is_near(out.at(at), filtered(image.data(), filter.data(), int(at / n), int(at % n), pitch), 1e-5);
  }), "convolution");
}

int main(int count, char **arguments) {
  choose_rows("apps", count, arguments);
  open_gpu();
  for (int n : {16, 64, 128, 256, 512, 1000, 4096, 4097}) product<Product::Plain, float>("gemm_" + std::to_string(n), n);
  product<Product::Fused, float>("gemm_fused", 4096);
  product<Product::Plain, double>("gemm_f64", 4096);
  product<Product::Transposed, float>("gemm_transposed", 2048);
  product<Product::MinPlus, float>("min_plus", 4096);
  if (wants("distances")) distances();
  if (wants("n_body")) n_body();
  if (wants("convolution")) convolution();
  return finish();
}
