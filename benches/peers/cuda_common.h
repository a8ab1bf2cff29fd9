// Device memory, launches and checks for the CUDA peers.
#pragma once
#include "peer_common.h"

static void check(cudaError_t e, const char *file, int line) {
  if (e == cudaSuccess) return;
  std::printf("# %s:%d: %s\n", file, line, cudaGetErrorString(e));
  std::exit(2);
}
#define CK(call) check(call, __FILE__, __LINE__)

static cudaStream_t queue;
constexpr int kBlock = 256;
static unsigned blocks(size_t threads) { return unsigned((threads + kBlock - 1) / kBlock); }
static void wait_for_gpu() {
  CK(cudaGetLastError());
  CK(cudaStreamSynchronize(queue));
}
template <class T> static void upload(T *to, const T *from, size_t n) {
  CK(cudaMemcpyAsync(to, from, n * sizeof(T), cudaMemcpyHostToDevice, queue));
}
template <class T> static void download(T *to, const T *from, size_t n) {
  CK(cudaMemcpyAsync(to, from, n * sizeof(T), cudaMemcpyDeviceToHost, queue));
}

// Device memory, from cudaMalloc or from the stream-ordered pool.
template <class T> struct Buffer {
  T *p;
  bool pooled;
  explicit Buffer(size_t n, bool pooled = false) : pooled(pooled) {
    CK(pooled ? cudaMallocAsync(&p, n * sizeof(T), queue) : cudaMalloc(&p, n * sizeof(T)));
  }
  Buffer(const Buffer &) = delete;
  ~Buffer() { CK(pooled ? cudaFreeAsync(p, queue) : cudaFree(p)); }
};
template <class T> struct Pinned {
  T *p;
  explicit Pinned(size_t n) { CK(cudaMallocHost(&p, n * sizeof(T))); }
  Pinned(const Pinned &) = delete;
  ~Pinned() { CK(cudaFreeHost(p)); }
};

static void open_gpu() { CK(cudaStreamCreateWithFlags(&queue, cudaStreamNonBlocking)); }
