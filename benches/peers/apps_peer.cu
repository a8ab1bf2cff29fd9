// Data and checks for apps_kernels.h, as benches/apps/{grids,sparse,indirect}.rs have them.
// nvcc -std=c++17 -O3 -arch=sm_90 apps_peer.cu
#include "apps_common.h"
#include "apps_kernels.h"
#include <cstring>
#include <numeric>

// ---- Grids

static size_t coordinate(size_t cell, size_t n, int axis) { return (axis == 0 ? cell : axis == 1 ? cell / n : cell / n / n) % n; }
static bool is_inside(size_t cell, size_t n) {
  for (int axis = 0; axis < 3; ++axis)
    if (coordinate(cell, n, axis) % (n - 1) == 0) return false;
  return true;
}
static double seven_points(size_t cell, size_t n) {
  double around = 0;
  for (size_t axis = 0, stride = 1; axis < 3; ++axis, stride *= n) {
    size_t x = cell / stride % n, line = cell - x * stride;
    around += rnd(1, line + (x + 1) % n * stride) + rnd(1, line + (x + n - 1) % n * stride);
  }
  return 0.4 * rnd(1, cell) + 0.1 * around;
}

template <class T, bool periodic> static void stencil(const char *name, double tolerance) {
  if (!wants(name)) return;
  size_t n = 384, len = n * n * n;
  Array<T> u(randoms<T>(1, len)), v(len);
  time_row(name, [&] {
    if constexpr (periodic) periodic_kernel<<<tiles(n, n), kTile, 0, queue>>>(u.p, v.p, n);
    else stencil_kernel<<<tiles(n - 2, n - 2), kTile, 0, queue>>>(u.p, v.p, int(n));
  });
  verify(holds_for_samples(len, [&](size_t cell) {
    return is_near(v.at(cell), periodic || is_inside(cell, n) ? seven_points(cell, n) : 0, tolerance);
  }), name);
}

// Runs a kernel that reduces to `total`, and fetches the result.
template <class F> static double reduced(Array<double> &total, F launch) {
  static double *pinned = [] { double *p; CK(cudaMallocHost(&p, sizeof(double))); return p; }();
  total.clear();
  launch();
  download(pinned, total.p, 1);
  wait_for_gpu();
  return *pinned;
}

static void jacobi() {
  int n = 6000;
  vector<double> u = randoms<double>(1, n * n);
  Array<double> in(u), out(u.size()), total(1);
  double change = 0, largest = 0;
  time_row("jacobi_2d", [&] {
    change = reduced(total, [&] { jacobi_kernel<<<tiles(n - 2), kTile, 0, queue>>>(in.p, out.p, n, total.p); });
  });
  vector<double> next = out.all();
  bool is_right = true;
  for (int i = 1; i < n - 1; ++i)
    for (int c = i * n + 1; c < i * n + n - 1; ++c) {
      is_right &= next[c] == 0.25 * (u[c - 1] + u[c + 1] + u[c - n] + u[c + n]);
      largest = std::max(largest, std::fabs(next[c] - u[c]));
    }
  verify(is_right && is_near(change, largest, 1e-14), "jacobi_2d");
}

static void lattice_boltzmann() {
  int n = 160, cells = n * n * n;
  auto old = generate<float>(19 * cells, [=](size_t at) { return weight(int(at / cells)) * (1 + 0.1f * float(rnd(1, at))); });
  Array<float> in(old), out(old.size());
  time_row("lattice_boltzmann", [&] { lattice_boltzmann_kernel<<<tiles(n - 2, n - 2), kTile, 0, queue>>>(in.p, out.p, n); });
  verify(holds_for_samples(cells, [&](size_t cell) {
    float want[19] = {};
    if (is_inside(cell, n)) pull_and_collide(old.data(), int(cell), n, want);
    for (int q = 0; q < 19; ++q)
      if (!is_near(out.at(q * cells + cell), want[q], 1e-6)) return false;
    return true;
  }), "lattice_boltzmann");
}

// ---- Sparse rows

struct Pattern {
  int rows;
  vector<int> starts{0}, columns;
  template <class F> Pattern(int rows, F row) : rows(rows) {
    auto lists = generate<vector<int>>(rows, row);
    for (auto &list : lists) starts.push_back(starts.back() + int(list.size()));
    columns.resize(starts.back());
    in_parallel(rows, [&](size_t i) { std::copy(lists[i].begin(), lists[i].end(), columns.begin() + starts[i]); });
  }
};

// The cells of a cube that are at most `reach` from `cell` along each axis, and whose squared distance `keep` accepts.
template <class F> static vector<int> cells_around(int cell, int n, int reach, F keep) {
  vector<int> list;
  list.reserve(reach == 1 ? 27 : 80);
  int x = cell % n, y = cell / n % n, z = cell / n / n;
  for (int k = std::max(z - reach, 0); k <= std::min(z + reach, n - 1); ++k)
    for (int j = std::max(y - reach, 0); j <= std::min(y + reach, n - 1); ++j)
      for (int i = std::max(x - reach, 0); i <= std::min(x + reach, n - 1); ++i)
        if (keep((i - x) * (i - x) + (j - y) * (j - y) + (k - z) * (k - z))) list.push_back((k * n + j) * n + i);
  return list;
}
static Pattern regular() {
  return Pattern(128 * 128 * 128, [](size_t cell) { return cells_around(int(cell), 128, 1, [](int) { return true; }); });
}

template <class F> static vector<int> ragged_row(size_t row, double shortest, F column) {
  vector<int> list(size_t(std::min(shortest / std::pow((1 - rnd(3, row)) / 2, 0.75), 2000.0)));
  for (size_t k = 0; k < list.size(); ++k) list[k] = int(column(row * 2000 + k));
  std::sort(list.begin(), list.end());
  return list;
}
static Pattern ragged() {
  constexpr size_t n = 2000000;
  return Pattern(n, [](size_t row) { return ragged_row(row, 8, [=](size_t at) { return (row + n - 2000 + random_below(4000, 4, at)) % n; }); });
}

static void products(const std::string &name, Pattern (*make)()) {
  if (!wants(name + "_by_teams")) return;
  Pattern m = make();
  vector<double> values = randoms<double>(1, m.columns.size()), x = randoms<double>(2, m.rows);
  Array<int> starts(m.starts), columns(m.columns);
  Array<double> dvalues(values), dx(x);
  auto row = [&](const std::string &name, auto kernel, size_t lanes) {
    if (!wants(name)) return;
    Array<double> y(m.rows);
    time_row(name, [&] { kernel<<<blocks(lanes * m.rows), kBlock, 0, queue>>>(starts.p, columns.p, dvalues.p, dx.p, y.p, m.rows); });
    verify(holds_for_samples(m.rows, [&](size_t i) {
      return is_near(y.at(i), row_times(m.starts.data(), m.columns.data(), values.data(), x.data(), int(i)), 1e-11);
    }), name);
  };
  row(name, spmv_kernel, 1);
  row(name + "_by_teams", spmv_by_warps_kernel, 32);
}

static void conjugate_gradients() {
  Pattern m = regular();
  int n = m.rows;
  vector<double> values(m.columns.size()), b = randoms<double>(2, n);
  in_parallel(n, [&](size_t i) {
    for (int p = m.starts[i]; p < m.starts[i + 1]; ++p) values[p] = m.columns[p] == int(i) ? 26.5 + 0.5 * rnd(1, i) : -1;
  });
  Array<int> starts(m.starts), columns(m.columns);
  Array<double> dvalues(values), db(b), x(n), r(n), p(n), ap(n), total(1);
  double residual = 0;
  time_row("conjugate_gradients", [&] {
    residual = reduced(total, [&] { cg_start<<<blocks(n), kBlock, 0, queue>>>(db.p, x.p, r.p, p.p, n, total.p); });
    double beta = 0;
    for (int step = 0; step < 20; ++step) {
      cg_direction<<<blocks(n), kBlock, 0, queue>>>(r.p, p.p, beta, n);
      double alpha = residual / reduced(total, [&] {
        cg_product<<<blocks(n), kBlock, 0, queue>>>(starts.p, columns.p, dvalues.p, p.p, ap.p, n, total.p);
      });
      double next = reduced(total, [&] { cg_update<<<blocks(n), kBlock, 0, queue>>>(p.p, ap.p, x.p, r.p, alpha, n, total.p); });
      beta = next / residual, residual = next;
    }
  });
  vector<double> solution = x.all();
  auto left = generate<double>(n, [&](size_t i) { return b[i] - row_times(m.starts.data(), m.columns.data(), values.data(), solution.data(), int(i)); });
  verify(residual < 1e-3 * n && is_near(std::inner_product(left.begin(), left.end(), left.begin(), 0.0) / residual, 1, 1e-6), "conjugate_gradients");
}

static void page_rank() {
  constexpr int n = 4000000;
  Pattern m(n, [](size_t page) { return ragged_row(page, 4, [](size_t at) { return random_below(n, 4, at); }); });
  vector<int> links_out(n);
  for (int page : m.columns) ++links_out[page];
  auto rank = generate<float>(n, [](size_t page) { return float((1 + rnd(1, page)) / n); });
  Array<int> starts(m.starts), sources(m.columns), dlinks(links_out);
  Array<float> drank(rank), share(n), next(n);
  float base = (1 - kDamping) / n;
  time_row("page_rank", [&] {
    share_kernel<<<blocks(n), kBlock, 0, queue>>>(drank.p, dlinks.p, share.p, n);
    rank_kernel<<<blocks(n), kBlock, 0, queue>>>(starts.p, sources.p, share.p, next.p, base, n);
  });
  verify(holds_for_samples(n, [&](size_t i) {
    float received = 0;
    for (int p = m.starts[i]; p < m.starts[i + 1]; ++p) received += rank[m.columns[p]] / links_out[m.columns[p]];
    return is_near(next.at(i) / (base + kDamping * received), 1, 1e-5);
  }), "page_rank");
}

// ---- Gathers and scatters

static void gather() {
  int n = 1 << 25;
  auto source = [=](size_t i) { return int((i + random_below(64, 4, i)) % n); };
  Array<int> order(generate<int>(n, source));
  Array<float> x(randoms<float>(1, n)), y(randoms<float>(2, n)), z(randoms<float>(3, n)), u(n), v(n), w(n);
  time_row("gather", [&] { gather_kernel<<<blocks(n), kBlock, 0, queue>>>(order.p, x.p, y.p, z.p, u.p, v.p, w.p, n); });
  verify(holds_for_samples(n, [&](size_t i) {
    return u.at(i) == float(rnd(1, source(i))) && v.at(i) == float(rnd(2, source(i))) && w.at(i) == float(rnd(3, source(i)));
  }), "gather");
}

static void compaction() {
  int n = 1 << 25;
  vector<float> values = randoms<float>(1, n);
  Array<float> in(values), kept(n);
  Array<unsigned> count(1);
  time_row("compaction", [&] {
    count.clear();
    compact_kernel<<<blocks(n), kBlock, 0, queue>>>(in.p, 0.5f, kept.p, count.p, n);
  });
  auto tally = [](const vector<float> &values) {
    std::pair<unsigned, uint64_t> total;
    for (float value : values)
      if (uint32_t bits; value > 0.5f) std::memcpy(&bits, &value, 4), ++total.first, total.second += bits;
    return total;
  };
  auto got = tally(kept.all());
  verify(got == tally(values) && got.first == count.at(0), "compaction");
}

static vector<Vector> lattice(size_t side, double spacing) {
  return generate<Vector>(side * side * side, [=](size_t i) {
    Vector point;
    for (int axis = 0; axis < 3; ++axis) point[axis] = spacing * (coordinate(i, side, axis) + 0.1 * rnd(1, 3 * i + axis));
    return point;
  });
}

static void assembly() {
  int side = 100, n = side + 1, count = side * side * side, calls = 0;
  auto elements = generate<int>(8 * count, [=](size_t at) {
    auto along = [&](int axis) { return int(coordinate(at / 8, side, axis) + (at >> axis & 1)); };
    return (along(2) * n + along(1)) * n + along(0);
  });
  vector<Vector> positions = lattice(n, 1);
  auto displacements = generate<Vector>(positions.size(), [](size_t i) { return Vector{{rnd(2, 3 * i), rnd(2, 3 * i + 1), rnd(2, 3 * i + 2)}}; });
  Array<int> nodes(elements);
  Array<Vector> x(positions), u(displacements);
  Array<double> forces(3 * positions.size());
  time_row("element_forces", [&] {
    assemble_kernel<<<(count + 127) / 128, 128, 0, queue>>>(nodes.p, x.p, u.p, forces.p, count);
    ++calls;
  });
  verify(holds_for_samples(positions.size(), [&](size_t node) {
    Vector want = {};
    for (int corner = 0; corner < 8; ++corner) {
      auto along = [&](int axis) { return coordinate(node, n, axis) - (corner >> axis & 1); };
      if (std::max({along(0), along(1), along(2)}) >= size_t(side)) continue;
      Vector local[8] = {};
      element_forces(&elements[8 * ((along(2) * side + along(1)) * side + along(0))], positions.data(), displacements.data(), local);
      for (int axis = 0; axis < 3; ++axis) want[axis] += local[corner][axis];
    }
    for (int axis = 0; axis < 3; ++axis)
      if (!is_near(forces.at(3 * node + axis) / calls, want[axis], 1e-10)) return false;
    return true;
  }), "element_forces");
}

static void lennard_jones() {
  int side = 100, n = side * side * side, calls = 0;
  vector<int> counts(n), neighbours(80 * n);
  in_parallel(n, [&](size_t atom) {
    for (int other : cells_around(int(atom), side, 2, [](int square) { return square >= 1 && square <= 6; }))
      neighbours[counts[atom]++ * n + atom] = other;
  });
  vector<Vector> positions = lattice(side, 1.1);
  Array<int> dcounts(counts), lists(neighbours);
  Array<Vector> x(positions), velocities(n), moved(n);
  time_row("lennard_jones", [&] {
    lennard_jones_kernel<<<blocks(n), kBlock, 0, queue>>>(dcounts.p, lists.p, x.p, velocities.p, moved.p, n);
    ++calls;
  });
  verify(holds_for_samples(n, [&](size_t i) {
    Vector got = moved.at(i), force = pair_forces(neighbours.data(), counts[i], positions.data(), int(i), n);
    for (int axis = 0; axis < 3; ++axis)
      if (!is_near(got[axis], positions[i][axis] + calls * kTimeStep * kTimeStep * force[axis], 1e-11)) return false;
    return true;
  }), "lennard_jones");
}

static void critical(const char *name, int n, int samples) {
  if (!wants(name)) return;
  vector<float> values = randoms<float>(1, n);
  Array<float> in(values);
  Array<Best> best(1);
  Best got = {};
  largest_kernel<<<1, 1, 0, queue>>>(in.p, 1, best.p);
  time_row(name, [&] {
    best.clear();
    largest_kernel<<<blocks(n), kBlock, 0, queue>>>(in.p, n, best.p);
    got = best.at(0);
  }, 0, samples);
  verify(got.count == n && got.value == values[got.index] && got.value == *std::max_element(values.begin(), values.end()), name);
}

int main(int count, char **arguments) {
  choose_rows("apps", count, arguments);
  open_gpu();
  stencil<float, false>("stencil_f32", 1e-6);
  stencil<double, false>("stencil_f64", 1e-14);
  stencil<float, true>("stencil_periodic", 1e-6);
  if (wants("jacobi_2d")) jacobi();
  if (wants("lattice_boltzmann")) lattice_boltzmann();
  products("spmv_regular", regular);
  products("spmv_ragged", ragged);
  if (wants("conjugate_gradients")) conjugate_gradients();
  if (wants("page_rank")) page_rank();
  if (wants("gather")) gather();
  if (wants("compaction")) compaction();
  if (wants("element_forces")) assembly();
  if (wants("lennard_jones")) lennard_jones();
  critical("critical_10k", 10000, 5);
  critical("critical_100k", 100000, 1);
  return finish();
}
