// CUDA's own math functions, for benches/math.rs. Prints `name value unit`; `#` starts a comment.
// nvcc -O3 -arch=sm_90 math_peer.cu
#include "peer_common.h"

// Each thread sums kCalls values of the function, at arguments that rise from its own start in [0.1, 2.1).
constexpr int kThreads = 1 << 20, kCalls = 1024;

template <class T, class F> PEER_HD T sum_of(F f, T x) {
  T sum = 0;
  for (int call = 0; call < kCalls; ++call, x += T(1) / 512) sum += f(x);
  return sum;
}

template <class T, class F> __global__ void sum_kernel(F f, const T *starts, T *sums) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  sums[i] = sum_of(f, starts[i]);
}

template <class T, class F> static void row(const std::string &name, F f) {
  if (!wants(name)) return;
  std::vector<T> starts(kThreads), sums(kThreads);
  for (int i = 0; i < kThreads; ++i) starts[i] = T(1.1 + rnd(1, i));
  T *in, *out;
  bool ok = !cudaMalloc(&in, kThreads * sizeof(T)) && !cudaMalloc(&out, kThreads * sizeof(T)) &&
            !cudaMemcpy(in, starts.data(), kThreads * sizeof(T), cudaMemcpyHostToDevice);
  double seconds = median_s(3, 20, [&] {
    sum_kernel<<<kThreads / 256, 256>>>(f, in, out);
    ok = ok && !cudaDeviceSynchronize();
  });
  ok = ok && !cudaMemcpy(sums.data(), out, kThreads * sizeof(T), cudaMemcpyDeviceToHost);
  for (int i = 0; i < kThreads; i += 4099) {
    T want = sum_of(f, starts[i]);
    ok = ok && std::fabs(sums[i] - want) <= 1e-5 * (kCalls + std::fabs(want));
  }
  verify(ok, name);
  report(name, double(kThreads) * kCalls / seconds / 1e9, "Gcall/s");
  cudaFree(in);
  cudaFree(out);
}

#define FUNCTION(Name, expression) \
  struct Name { template <class T> PEER_HD T operator()(T x) const { return expression; } };
FUNCTION(Exp, exp(x))
FUNCTION(Ln, log(x))
FUNCTION(Sin, sin(x))
FUNCTION(Cos, cos(x))
FUNCTION(Tanh, tanh(x))
FUNCTION(Powf, pow(x, x))

template <class T> static void rows(const std::string &type) {
  row<T>("math_exp_" + type, Exp());
  row<T>("math_ln_" + type, Ln());
  row<T>("math_sin_" + type, Sin());
  row<T>("math_cos_" + type, Cos());
  row<T>("math_tanh_" + type, Tanh());
  row<T>("math_powf_" + type, Powf());
}

int main(int count, char **arguments) {
  choose_rows("math", count, arguments);
  rows<float>("f32");
  rows<double>("f64");
  return finish();
}
