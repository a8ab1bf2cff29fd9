//! The macros, each with its documentation.

/// Maps data and runs a function, block or loop on a device.
///
/// A body with no teams construct is one kernel of one team, and may have a pointer-free value. Otherwise each
/// teams construct is a kernel, and the statements around them run on the host while the data stays mapped.
///
/// A variable that no clause names is `to` if it is read and `tofrom` if it is written. A function's `&[T]` and
/// `&mut [T]` parameters take arrays, `Vec`s and [`Mapped`](crate::Mapped) data too.
///
/// [Clauses](crate::manual::reference#clauses): `map`, `device`, `if`, `nowait`, `fallible`, `is_device_ptr`; and for
/// its kernels `num_teams`, `thread_limit`, `launch_bounds`, `fp` and `arch`.
///
/// ```
/// # use omp::prelude::*;
/// #[target]
/// fn norm(x: &[f64]) -> f64 {
///     let mut sum = 0.0;
///     #[parallel_for(reduction(+: sum))]
///     for v in x {
///         sum += v * v;
///     }
///     f64::sqrt(sum)
/// }
/// assert_eq!(norm(&[3.0, 4.0]), 5.0);
/// ```
pub use omp_macros::target;

/// Lets directives stand on the blocks and loops of a function, or of every method of an `impl` block.
///
/// ```
/// # use omp::prelude::*;
/// #[offload]
/// fn squares(n: usize) -> Vec<usize> {
///     let mut squares = vec![0; n];
///     #[target_teams_distribute_parallel_for]
///     for (i, square) in squares.iter_mut().enumerate() {
///         *square = i * i;
///     }
///     squares
/// }
/// assert_eq!(squares(4), [0, 1, 4, 9]);
/// ```
pub use omp_macros::offload;

/// Keeps the variables in its `map` clauses on the device during a block or loop.
///
/// The host may go on using them: what it writes is lent to it as a [`Mapped`](crate::Mapped).
///
/// [Clauses](crate::manual::reference#clauses): `map`, `device`, `if`, `fallible`.
///
/// ```
/// # use omp::prelude::*;
/// #[offload]
/// fn main() {
///     let mut x = vec![1; 1000];
///     // `x` goes to the device once, and comes back once.
///     #[target_data(map(tofrom: x))]
///     for _ in 0..10 {
///         #[target_teams_distribute_parallel_for]
///         for v in x.iter_mut() {
///             *v *= 2;
///         }
///     }
///     assert_eq!(x[999], 1024);
/// }
/// ```
pub use omp_macros::target_data;

/// A kernel that shares a `for` loop's iterations among all threads of all teams.
///
/// The body may write what the header iterates over; elements at indices that are sums of counters times fixed
/// values; ragged rows; any elements under `disjoint`; and variables under `reduction`, [`atomic`] or [`critical`].
///
/// [Clauses](crate::manual::reference#clauses): `collapse`, `reduction`, `disjoint`, `schedule`, `dist_schedule`,
/// `num_teams`, `thread_limit`, `num_threads`, `launch_bounds`, `fp`, `arch`.
///
/// ```
/// # use omp::prelude::*;
/// #[target]
/// fn transpose(a: &[f32], b: &mut [f32], rows: usize, columns: usize) {
///     #[teams_distribute_parallel_for(collapse(2))]
///     for i in 0..rows {
///         for j in 0..columns {
///             b[j * rows + i] = a[i * columns + j];
///         }
///     }
/// }
/// let mut b = [0.0; 6];
/// transpose(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0], &mut b, 2, 3);
/// assert_eq!(b, [1.0, 4.0, 2.0, 5.0, 3.0, 6.0]);
/// ```
pub use omp_macros::teams_distribute_parallel_for;

/// A kernel that shares a `for` loop's iterations among teams. A team's main thread runs each, and starts the
/// team's other threads with [`parallel_for`].
///
/// [Clauses](crate::manual::reference#clauses): `collapse`, `reduction`, `disjoint`, `dist_schedule`, `num_teams`,
/// `thread_limit`, `launch_bounds`, `fp`, `arch`.
///
/// ```
/// # use omp::prelude::*;
/// #[target]
/// fn row_sums(x: &[u32], sums: &mut [u32], width: usize) {
///     #[teams_distribute]
///     for (row, out) in x.chunks(width).zip(sums) {
///         let mut sum = 0;
///         #[parallel_for(reduction(+: sum))]
///         for v in row {
///             sum += v;
///         }
///         *out = sum;
///     }
/// }
/// let mut sums = [0; 2];
/// row_sums(&[1, 2, 3, 4], &mut sums, 2);
/// assert_eq!(sums, [3, 7]);
/// ```
pub use omp_macros::teams_distribute;

/// A kernel in which every thread runs a block, as in CUDA: with [`thread_num`](crate::thread_num),
/// [`barrier`](crate::barrier), [`team_shared`] memory, [`warp`](crate::warp) functions and
/// [`Scatter`](crate::Scatter).
///
/// [Clauses](crate::manual::reference#clauses): `reduction`, `num_teams`, `thread_limit`, `num_threads`,
/// `launch_bounds`, `fp`, `arch`.
///
/// ```
/// # use omp::prelude::*;
/// #[target]
/// fn number_threads(ids: &mut [usize]) {
///     #[teams_parallel(num_teams(2), num_threads(2))]
///     {
///         let me = team_num() * num_threads() + thread_num();
///         // SAFETY: no two threads have the same `me`.
///         unsafe { ids.scatter(me, me) };
///     }
/// }
/// let mut ids = [9; 4];
/// number_threads(&mut ids);
/// assert_eq!(ids, [0, 1, 2, 3]);
/// ```
pub use omp_macros::teams_parallel;

/// [`target`] and [`teams_distribute_parallel_for`] in one, with the clauses of both.
///
/// ```
/// # use omp::prelude::*;
/// #[offload]
/// fn dot(x: &[f64], y: &[f64]) -> f64 {
///     let mut sum = 0.0;
///     #[target_teams_distribute_parallel_for(map(to: x, y), reduction(+: sum))]
///     for (x, y) in x.iter().zip(y) {
///         sum += x * y;
///     }
///     sum
/// }
/// assert_eq!(dot(&[1.0, 2.0], &[3.0, 4.0]), 11.0);
/// ```
pub use omp_macros::target_teams_distribute_parallel_for;

/// [`target`] and [`teams_distribute`] in one, with the clauses of both.
///
/// ```
/// # use omp::prelude::*;
/// #[offload]
/// fn sort_rows(x: &mut [u32], width: usize) {
///     #[target_teams_distribute]
///     for row in x.chunks_mut(width) {
///         row.sort_unstable();
///     }
/// }
/// let mut x = [2, 1, 4, 3];
/// sort_rows(&mut x, 2);
/// assert_eq!(x, [1, 2, 3, 4]);
/// ```
pub use omp_macros::target_teams_distribute;

/// [`target`] and [`teams_parallel`] in one, with the clauses of both.
///
/// ```
/// # use omp::prelude::*;
/// #[offload]
/// fn main() {
///     let mut threads = 0;
///     #[target_teams_parallel(num_teams(2), num_threads(8), reduction(+: threads))]
///     {
///         threads += 1;
///     }
///     assert_eq!(threads, 16);
/// }
/// ```
pub use omp_macros::target_teams_parallel;

/// Shares a `for` loop's iterations among the threads of a team. Anywhere but on a team's main thread, it runs
/// serially. It may write what [`teams_distribute_parallel_for`] may.
///
/// [Clauses](crate::manual::reference#clauses): `collapse`, `reduction`, `disjoint`, `schedule`, `num_threads`, `if`.
///
/// ```
/// # use omp::prelude::*;
/// #[offload]
/// fn subtract(row: &mut [i32], amount: i32) {
///     #[parallel_for]
///     for v in row.iter_mut() {
///         *v -= amount;
///     }
/// }
///
/// #[target]
/// fn start_at_zero(x: &mut [i32], width: usize) {
///     #[teams_distribute]
///     for row in x.chunks_mut(width) {
///         subtract(row, row[0]);
///     }
/// }
/// let mut x = [5, 6, 2, 9];
/// start_at_zero(&mut x, 2);
/// assert_eq!(x, [0, 1, 0, 7]);
/// ```
pub use omp_macros::parallel_for;

/// Makes a statement's access to one number indivisible.
///
/// ```
/// # use omp::prelude::*;
/// #[target]
/// fn gather_odd(x: &[u32], odd: &mut [u32], count: &mut [usize], most: &mut [u32]) {
///     #[teams_distribute_parallel_for(disjoint(odd))]
///     for &v in x {
///         #[atomic]
///         if most[0] < v {
///             most[0] = v;
///         }
///         if v % 2 == 1 {
///             let slot;
///             #[atomic(capture)]
///             {
///                 slot = count[0];
///                 count[0] += 1;
///             }
///             odd[slot] = v;
///         }
///     }
/// }
/// let (mut odd, mut count, mut most) = ([0; 3], [0], [0]);
/// gather_odd(&[2, 7, 8], &mut odd, &mut count, &mut most);
/// assert_eq!((odd, count, most), ([7, 0, 0], [1], [8]));
/// ```
///
/// The statement's shape tells an update, a write and a compare apart, so the clauses `update`, `write` and `compare`
/// are optional. `read` loads a value, and `capture` also gives the value from before or after a change: see
/// [the forms](crate::manual::reference#atomics). The memory order is `relaxed`, unless the clause `acquire`,
/// `release`, `acq_rel` or `seq_cst` names another of [std's](std::sync::atomic::Ordering). To update a variable in a
/// function that the loop calls, pass it as [`Atomic`](crate::Atomic)s.
pub use omp_macros::atomic;

/// Lets one thread at a time run a block, which may write the variables in `critical(x, y)`. Every other use of them
/// in the construct must be in such a block too. It is slow on a GPU: prefer `reduction` or [`atomic`] where they fit.
///
/// ```
/// # use omp::prelude::*;
/// #[target]
/// fn largest_three(x: &[u32], top: &mut [u32]) {
///     #[teams_distribute_parallel_for]
///     for &v in x {
///         #[critical(top)]
///         if v > top[0] {
///             top[0] = v;
///             top.sort_unstable();
///         }
///     }
/// }
/// let mut top = [0; 3];
/// largest_three(&[4, 9, 1, 7, 8], &mut top);
/// assert_eq!(top, [7, 8, 9]);
/// ```
pub use omp_macros::critical;

/// Unrolls a loop on the device: fully, or `unroll(n)` times.
///
/// ```
/// # use omp::prelude::*;
/// #[target]
/// fn cubic(x: &mut [f32], coefficients: [f32; 4]) {
///     #[teams_distribute_parallel_for]
///     for x in x.iter_mut() {
///         let mut y = 0.0;
///         #[unroll]
///         for k in 0..4 {
///             y = y * *x + coefficients[k];
///         }
///         *x = y;
///     }
/// }
/// let mut x = [2.0];
/// cubic(&mut x, [1.0, 0.0, 0.0, 1.0]);
/// assert_eq!(x, [9.0]);
/// ```
pub use omp_macros::unroll;

/// Declares one [`Shared`](crate::Shared) value for each team, in its fast memory. It starts uninitialised.
///
/// ```
/// # use omp::prelude::*;
/// #[target]
/// fn swap_pair(x: &mut [u32]) {
///     #[teams_parallel(num_teams(1), num_threads(2))]
///     {
///         #[team_shared]
///         let pair: Shared<[u32; 2]>;
///         let me = thread_num();
///         // SAFETY: each thread writes its own elements, and the barrier parts the writes from the reads.
///         unsafe {
///             pair.at(me).write(x.gather(me));
///             barrier();
///             x.scatter(me, pair.at(1 - me).read());
///         }
///     }
/// }
/// let mut x = [1, 2];
/// swap_pair(&mut x);
/// assert_eq!(x, [2, 1]);
/// ```
pub use omp_macros::team_shared;

/// Has `cargo check` refuse, on the field, what is not `Send + Sync`. A type [maps](crate::manual::data) without it.
/// With it, a region also takes the type if only a [`HostOnly`](crate::HostOnly) field, or a parameter that is known
/// only to be [`Pod`](crate::Pod), keeps it from being `Send + Sync`.
///
/// ```
/// #[derive(omp::Map)]
/// struct Csr {
///     row_starts: Vec<u32>,
///     columns: Vec<u32>,
///     values: Vec<f64>,
///     source: omp::HostOnly<std::path::PathBuf>,
/// }
/// ```
pub use omp_macros::Map;
