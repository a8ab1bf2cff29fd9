// Straightforward CUDA for benches/apps/kernels/{grids,sparse,indirect}.rs.
#pragma once
#include "cuda_common.h"

__device__ inline int thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

// Thread 0 gets the combination of the values of its block, which has kBlock threads.
template <class F> __device__ double reduce_block(double value, F combine) {
  __shared__ double warps[kBlock / 32];
  int thread = threadIdx.y * blockDim.x + threadIdx.x;
  for (int d = 16; d; d /= 2) value = combine(value, __shfl_down_sync(~0u, value, d));
  if (thread % 32 == 0) warps[thread / 32] = value;
  __syncthreads();
  if (thread == 0)
    for (int w = 1; w < kBlock / 32; ++w) value = combine(value, warps[w]);
  return value;
}
__device__ inline void add_to_total(double value, double *total) {
  value = reduce_block(value, [](double a, double b) { return a + b; });
  if (threadIdx.x == 0) atomicAdd(total, value);
}

// ---- Grids

template <class T> __global__ void stencil_kernel(const T *__restrict__ u, T *__restrict__ v, int n) {
  int i = thread_index() + 1, j = blockIdx.y * blockDim.y + threadIdx.y + 1, k = blockIdx.z + 1, c = (k * n + j) * n + i;
  if (i < n - 1 && j < n - 1)
    v[c] = T(0.4) * u[c] + T(0.1) * (u[c - 1] + u[c + 1] + u[c - n] + u[c + n] + u[c - n * n] + u[c + n * n]);
}

__global__ void periodic_kernel(const float *__restrict__ u, float *__restrict__ v, size_t n) {
  size_t i = blockIdx.x * blockDim.x + threadIdx.x, j = blockIdx.y * blockDim.y + threadIdx.y, k = blockIdx.z;
  if (i >= n || j >= n) return;
  auto at = [=](size_t k, size_t j, size_t i) { return u[(k * n + j) * n + i]; };
  float around = at(k, j, (i + n - 1) % n) + at(k, j, (i + 1) % n) + at(k, (j + n - 1) % n, i) + at(k, (j + 1) % n, i) +
                 at((k + n - 1) % n, j, i) + at((k + 1) % n, j, i);
  v[(k * n + j) * n + i] = 0.4f * at(k, j, i) + 0.1f * around;
}

// Doubles that are not negative are ordered as their bits are.
__global__ void jacobi_kernel(const double *__restrict__ u, double *__restrict__ next, int n, double *largest) {
  int i = blockIdx.y * blockDim.y + threadIdx.y + 1, j = thread_index() + 1, c = i * n + j;
  double change = 0;
  if (i < n - 1 && j < n - 1) {
    double average = 0.25 * (u[c - 1] + u[c + 1] + u[c - n] + u[c + n]);
    next[c] = average;
    change = fabs(average - u[c]);
  }
  change = reduce_block(change, [](double a, double b) { return fmax(a, b); });
  if (threadIdx.x == 0 && threadIdx.y == 0) atomicMax(reinterpret_cast<long long *>(largest), __double_as_longlong(change));
}

PEER_HD inline int velocity(int q, int axis) {
  constexpr int table[19][3] = {{0, 0, 0},  {1, 0, 0},   {-1, 0, 0}, {0, 1, 0},   {0, -1, 0}, {0, 0, 1}, {0, 0, -1},
                                {1, 1, 0},  {-1, -1, 0}, {1, -1, 0}, {-1, 1, 0},  {1, 0, 1},  {-1, 0, -1},
                                {1, 0, -1}, {-1, 0, 1},  {0, 1, 1},  {0, -1, -1}, {0, 1, -1}, {0, -1, 1}};
  return table[q][axis];
}
PEER_HD inline float weight(int q) { return q == 0 ? 1.0f / 3 : q < 7 ? 1.0f / 18 : 1.0f / 36; }

PEER_HD inline void pull_and_collide(const float *old, int c, int n, float (&f)[19]) {
  float density = 0, x = 0, y = 0, z = 0;
  for (int q = 0; q < 19; ++q) {
    f[q] = old[q * n * n * n + c - ((velocity(q, 2) * n + velocity(q, 1)) * n + velocity(q, 0))];
    density += f[q], x += velocity(q, 0) * f[q], y += velocity(q, 1) * f[q], z += velocity(q, 2) * f[q];
  }
  x /= density, y /= density, z /= density;
  float square = x * x + y * y + z * z;
  for (int q = 0; q < 19; ++q) {
    float along = velocity(q, 0) * x + velocity(q, 1) * y + velocity(q, 2) * z;
    f[q] += 1.7f * (weight(q) * density * (1 + 3 * along + 4.5f * along * along - 1.5f * square) - f[q]);
  }
}
__global__ void lattice_boltzmann_kernel(const float *__restrict__ old, float *__restrict__ next, int n) {
  int i = thread_index() + 1, j = blockIdx.y * blockDim.y + threadIdx.y + 1, k = blockIdx.z + 1, c = (k * n + j) * n + i;
  if (i >= n - 1 || j >= n - 1) return;
  float f[19];
  pull_and_collide(old, c, n, f);
  for (int q = 0; q < 19; ++q) next[q * n * n * n + c] = f[q];
}

// ---- Sparse rows

#define CSR const int *__restrict__ starts, const int *__restrict__ columns, const double *__restrict__ values

PEER_HD inline double row_times(CSR, const double *__restrict__ x, int i) {
  double sum = 0;
  for (int p = starts[i], end = starts[i + 1]; p < end; ++p) sum += values[p] * x[columns[p]];
  return sum;
}
__global__ void spmv_kernel(CSR, const double *__restrict__ x, double *__restrict__ y, int rows) {
  int i = thread_index();
  if (i < rows) y[i] = row_times(starts, columns, values, x, i);
}
__global__ void spmv_by_warps_kernel(CSR, const double *__restrict__ x, double *__restrict__ y, int rows) {
  int i = thread_index() / 32, lane = threadIdx.x % 32;
  if (i >= rows) return;
  double sum = 0;
  for (int p = starts[i] + lane, end = starts[i + 1]; p < end; p += 32) sum += values[p] * x[columns[p]];
  for (int d = 16; d; d /= 2) sum += __shfl_down_sync(~0u, sum, d);
  if (lane == 0) y[i] = sum;
}

__global__ void cg_start(const double *__restrict__ b, double *__restrict__ x, double *__restrict__ r, double *__restrict__ p, int n, double *total) {
  int i = thread_index();
  if (i < n) x[i] = 0, p[i] = 0, r[i] = b[i];
  add_to_total(i < n ? b[i] * b[i] : 0, total);
}
__global__ void cg_direction(const double *__restrict__ r, double *__restrict__ p, double beta, int n) {
  int i = thread_index();
  if (i < n) p[i] = r[i] + beta * p[i];
}
__global__ void cg_product(CSR, const double *__restrict__ p, double *__restrict__ ap, int n, double *total) {
  int i = thread_index();
  double term = 0;
  if (i < n) term = p[i] * (ap[i] = row_times(starts, columns, values, p, i));
  add_to_total(term, total);
}
__global__ void cg_update(const double *__restrict__ p, const double *__restrict__ ap, double *__restrict__ x, double *__restrict__ r, double alpha, int n, double *total) {
  int i = thread_index();
  double left = 0;
  if (i < n) x[i] += alpha * p[i], left = r[i] -= alpha * ap[i];
  add_to_total(left * left, total);
}

constexpr float kDamping = 0.85f;
__global__ void share_kernel(const float *__restrict__ rank, const int *__restrict__ links_out, float *__restrict__ share, int n) {
  int i = thread_index();
  if (i < n) share[i] = rank[i] / max(links_out[i], 1);
}
__global__ void rank_kernel(const int *__restrict__ starts, const int *__restrict__ sources, const float *__restrict__ share, float *__restrict__ next, float base, int n) {
  int i = thread_index();
  if (i >= n) return;
  float sum = 0;
  for (int p = starts[i], end = starts[i + 1]; p < end; ++p) sum += share[sources[p]];
  next[i] = base + kDamping * sum;
}

// ---- Gathers and scatters

__global__ void gather_kernel(const int *__restrict__ order, const float *__restrict__ x, const float *__restrict__ y, const float *__restrict__ z,
                              float *__restrict__ u, float *__restrict__ v, float *__restrict__ w, int n) {
  int i = thread_index();
  if (i >= n) return;
  int from = order[i];
  u[i] = x[from], v[i] = y[from], w[i] = z[from];
}

__global__ void compact_kernel(const float *__restrict__ values, float threshold, float *__restrict__ kept, unsigned *count, int n) {
  int i = thread_index();
  if (i < n && values[i] > threshold) kept[atomicAdd(count, 1u)] = values[i];
}

struct Best { float value; int index, count, lock; };

// A block's threads take turns, so that only one of them spins on the lock.
__global__ void largest_kernel(const float *__restrict__ values, int n, Best *shared) {
  volatile Best *best = shared;
  int i = thread_index();
  float value = i < n ? values[i] : 0;
  for (unsigned turn = 0; turn < blockDim.x; ++turn) {
    if (turn == threadIdx.x && i < n) {
      while (atomicCAS(&shared->lock, 0, 1) != 0) {}
      __threadfence();
      if (best->count == 0 || value > best->value) best->value = value, best->index = i;
      best->count = best->count + 1;
      __threadfence();
      atomicExch(&shared->lock, 0);
    }
    __syncthreads();
  }
}

struct Vector {
  double at[3];
  PEER_HD double &operator[](int axis) { return at[axis]; }
  PEER_HD double operator[](int axis) const { return at[axis]; }
};
PEER_HD inline double dot(Vector a, Vector b) { return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]; }
PEER_HD inline Vector cross(Vector a, Vector b) {
  return {{a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]}};
}

PEER_HD inline double side_of(int corner, int axis) { return corner >> axis & 1 ? 1.0 : -1.0; }
PEER_HD inline Vector shape_gradient(int node, int point) {
  Vector f;
  for (int axis = 0; axis < 3; ++axis) f[axis] = 1 + side_of(node, axis) * side_of(point, axis) * 0.5773502691896258;
  return {{0.125 * side_of(node, 0) * f[1] * f[2], 0.125 * side_of(node, 1) * f[0] * f[2], 0.125 * side_of(node, 2) * f[0] * f[1]}};
}

// Adds to `forces`.
PEER_HD inline void element_forces(const int *nodes, const Vector *positions, const Vector *displacements, Vector (&forces)[8]) {
  constexpr double kLambda = 1.2, kMu = 0.8;
  Vector x[8], u[8];
  for (int node = 0; node < 8; ++node) x[node] = positions[nodes[node]], u[node] = displacements[nodes[node]];
  for (int point = 0; point < 8; ++point) {
    Vector jacobian[3] = {}, stretch[3] = {}, gradients[8];
    for (int node = 0; node < 8; ++node)
      for (int i = 0; i < 3; ++i)
        for (int j = 0; j < 3; ++j) jacobian[i][j] += x[node][i] * shape_gradient(node, point)[j];
    Vector cofactors[3] = {cross(jacobian[1], jacobian[2]), cross(jacobian[2], jacobian[0]), cross(jacobian[0], jacobian[1])};
    for (int node = 0; node < 8; ++node)
      for (int j = 0; j < 3; ++j) {
        gradients[node][j] = dot(cofactors[j], shape_gradient(node, point));
        for (int i = 0; i < 3; ++i) stretch[i][j] += u[node][i] * gradients[node][j];
      }
    double scale = 1 / dot(jacobian[0], cofactors[0]), trace = stretch[0][0] + stretch[1][1] + stretch[2][2];
    for (int i = 0; i < 3; ++i) {
      Vector stress;
      for (int j = 0; j < 3; ++j) stress[j] = scale * kMu * (stretch[i][j] + stretch[j][i]);
      stress[i] += scale * kLambda * trace;
      for (int node = 0; node < 8; ++node) forces[node][i] -= dot(stress, gradients[node]);
    }
  }
}
__global__ void assemble_kernel(const int *__restrict__ elements, const Vector *__restrict__ positions, const Vector *__restrict__ displacements, double *forces, int n) {
  int element = thread_index();
  if (element >= n) return;
  Vector local[8] = {};
  element_forces(elements + 8 * element, positions, displacements, local);
  for (int corner = 0; corner < 8; ++corner)
    for (int axis = 0; axis < 3; ++axis) atomicAdd(&forces[3 * elements[8 * element + corner] + axis], local[corner][axis]);
}

constexpr double kCutoff = 2.5, kTimeStep = 0.005;
PEER_HD inline Vector pair_forces(const int *neighbours, int count, const Vector *positions, int i, int n) {
  Vector own = positions[i], force = {};
  for (int k = 0; k < count; ++k) {
    Vector other = positions[neighbours[k * n + i]], apart = {{own[0] - other[0], own[1] - other[1], own[2] - other[2]}};
    double square = dot(apart, apart);
    if (square < kCutoff * kCutoff) {
      double inverse = 1 / square, sixth = inverse * inverse * inverse, push = 48 * sixth * (sixth - 0.5) * inverse;
      for (int axis = 0; axis < 3; ++axis) force[axis] += push * apart[axis];
    }
  }
  return force;
}
__global__ void lennard_jones_kernel(const int *__restrict__ counts, const int *__restrict__ neighbours, const Vector *__restrict__ positions,
                                     Vector *__restrict__ velocities, Vector *__restrict__ moved, int n) {
  int i = thread_index();
  if (i >= n) return;
  Vector force = pair_forces(neighbours, counts[i], positions, i, n);
  for (int axis = 0; axis < 3; ++axis) {
    velocities[i][axis] += kTimeStep * force[axis];
    moved[i][axis] = positions[i][axis] + kTimeStep * velocities[i][axis];
  }
}
