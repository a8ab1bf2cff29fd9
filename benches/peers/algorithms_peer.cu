// CUB's algorithms, for benches/algorithms.rs. Temporary storage is allocated beforehand, and a result that the Rust
// side returns is copied to pinned memory.
#include "apps_common.h"
#include <cub/cub.cuh>
#include <numeric>
#include <thrust/iterator/transform_iterator.h>
#include <thrust/iterator/zip_iterator.h>

using u32 = uint32_t;
struct alignas(8) Pair {
  u32 key, value;
};

static vector<u32> numbers(uint64_t seed, size_t len) {
  return generate<u32>(len, [=](size_t i) { return u32(random_below(size_t(1) << 32, seed, i)); });
}

struct Product {
  __device__ uint64_t operator()(thrust::tuple<u32, u32> pair) const { return uint64_t(thrust::get<0>(pair) >> 16) * (thrust::get<1>(pair) >> 16); }
};
struct Distance {
  __host__ __device__ u32 operator()(u32 x) const { return x > 1u << 31 ? x - (1u << 31) : (1u << 31) - x; }
};
struct IsEven {
  __host__ __device__ bool operator()(u32 x) const { return x % 2 == 0; }
};
struct ByKey {
  __host__ __device__ bool operator()(const Pair &a, const Pair &b) const { return a.key < b.key; }
};

template <class T> static void copy(Array<T> &to, const Array<T> &from) {
  CK(cudaMemcpyAsync(to.p, from.p, from.len * sizeof(T), cudaMemcpyDeviceToDevice, queue));
}

// Times `call(storage, bytes)` and then `fetch`. `reset` comes before each, and is not timed.
template <class R, class C, class F> static void row(const std::string &name, size_t len, R reset, C call, F fetch) {
  size_t bytes = 0;
  CK(call(nullptr, bytes));
  Buffer<char> storage(bytes);
  vector<double> times;
  for (int sample = 0; sample < (len < 1000000 ? 301 : 11) + 2; ++sample) {
    reset(), wait_for_gpu();
    double seconds = median_s(0, 1, [&] { CK(call(storage.p, bytes)), fetch(), wait_for_gpu(); });
    if (sample >= 2) times.push_back(seconds);
  }
  std::sort(times.begin(), times.end());
  report(name, 1e6 * times[times.size() / 2], "us");
}

static void rows(const std::string &suffix, int len, int merged) {
  vector<std::string> names = {"zip_map_sum", "min_by_key", "scan", "filter", "sort_integers", "sort_pairs", "sort_by_closure"};
  for (auto &name : names) name += suffix;
  if (!wants_any(names)) return;
  vector<u32> x = numbers(1, len), y = numbers(2, len);
  Array<u32> dx(x), dy(y), a(len), b(len), c(len), d(len);
  Array<uint64_t> result(2);
  Pinned<uint64_t> got(2);
  auto nothing = [] {};
  auto fetch = [&] { download(got.p, result.p, 2); };

  if (wants(names[0])) {
    auto pairs = thrust::make_zip_iterator(dx.p, dy.p);
    row(names[0], len, nothing, [&](void *storage, size_t &bytes) {
      return cub::DeviceReduce::TransformReduce(storage, bytes, pairs, result.p, len, cuda::std::plus<>(), Product(), uint64_t(0), queue);
    }, fetch);
    uint64_t want = 0;
    for (int i = 0; i < len; ++i) want += uint64_t(x[i] >> 16) * (y[i] >> 16);
    verify(got.p[0] == want, names[0]);
  }
  if (wants(names[1])) {
    auto keys = thrust::make_transform_iterator(dx.p, Distance());
    row(names[1], len, nothing, [&](void *storage, size_t &bytes) {
      return cub::DeviceReduce::ArgMin(storage, bytes, keys, reinterpret_cast<u32 *>(result.p + 1), result.p, len, queue);
    }, fetch);
    auto least = std::min_element(x.begin(), x.end(), [](u32 a, u32 b) { return Distance()(a) < Distance()(b); });
    verify(got.p[0] == uint64_t(least - x.begin()), names[1]);
  }
  if (wants(names[2])) {
    row(names[2], len, [&] { copy(a, dx); }, [&](void *storage, size_t &bytes) {
      return cub::DeviceScan::InclusiveSum(storage, bytes, a.p, len, queue);
    }, nothing);
    verify(a.at(len - 1) == std::accumulate(x.begin(), x.end(), 0u), names[2]);
  }
  if (wants(names[3])) {
    row(names[3], len, nothing, [&](void *storage, size_t &bytes) {
      return cub::DeviceSelect::If(storage, bytes, dx.p, a.p, result.p, len, IsEven(), queue);
    }, fetch);
    verify(got.p[0] == uint64_t(std::count_if(x.begin(), x.end(), IsEven())), names[3]);
  }
  auto is_sorted = [&](const vector<u32> &keys) { return keys.front() != keys.back() && std::is_sorted(keys.begin(), keys.end()); };
  cub::DoubleBuffer<u32> keys, values;
  auto reset = [&] { copy(a, dx), copy(c, dy), keys = {a.p, b.p}, values = {c.p, d.p}; };
  reset();
  if (wants(names[4])) {
    row(names[4], len, reset, [&](void *storage, size_t &bytes) {
      return cub::DeviceRadixSort::SortKeys(storage, bytes, keys, len, 0, 32, queue);
    }, nothing);
    verify(is_sorted((keys.selector ? b : a).all()), names[4]);
  }
  if (wants(names[5])) {
    row(names[5], len, reset, [&](void *storage, size_t &bytes) {
      return cub::DeviceRadixSort::SortPairs(storage, bytes, keys, values, len, 0, 32, queue);
    }, nothing);
    verify(is_sorted((keys.selector ? b : a).all()), names[5]);
  }
  if (wants(names[6])) {
    Array<Pair> unsorted(generate<Pair>(merged, [&](size_t i) { return Pair{x[i], y[i]}; })), pairs(merged);
    row(names[6], merged, [&] { copy(pairs, unsorted); }, [&](void *storage, size_t &bytes) {
      return cub::DeviceMergeSort::StableSortKeys(storage, bytes, pairs.p, merged, ByKey(), queue);
    }, nothing);
    vector<Pair> sorted = pairs.all();
    verify(std::is_sorted(sorted.begin(), sorted.end(), ByKey()), names[6]);
  }
}

int main(int count, char **arguments) {
  choose_rows("algorithms", count, arguments);
  open_gpu();
  rows("_large", 1 << 27, 1 << 24);
  rows("_small", 100000, 100000);
  return finish();
}
