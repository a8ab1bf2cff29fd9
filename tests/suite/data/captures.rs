//! How variables reach a kernel.

use crate::support::{assert_mentions, copied, panic_of};
use omp::{Device, prelude::*};
use std::{cell::Cell, rc::Rc, sync::Arc};

#[target]
fn apply<T: Pod, const STEP: usize>(f: impl Fn(T) -> T + Sync, x: &[T], y: &mut [T]) {
    #[teams_distribute_parallel_for]
    for i in (0..y.len()).step_by(STEP) {
        y[i] = f(x[i]);
    }
}

#[test]
fn a_slice_parameter_takes_every_kind_of_buffer() {
    let (mut array, mut vector, mut boxed, mut mapped) =
        ([0; 2], vec![0; 2], Box::<[i32]>::from([0; 2]), Mapped::new(vec![0; 2]));
    apply::<_, 1>(|v| v + 1, &[1, 2], &mut array);
    apply::<_, 1>(|v| v * 2, &array, &mut vector);
    apply::<_, 1>(i32::wrapping_neg, &Arc::<[i32]>::from(vector), &mut boxed);
    apply::<_, 1>(|v| v - 1, &Rc::new(boxed), &mut mapped);
    let reborrowed = &mut array[..];
    apply::<_, 2>(|v| v, &mapped.slice(..), reborrowed);
    assert_eq!(reborrowed, [-5, 3]);
}

#[test]
#[offload]
fn two_closures_of_one_function_are_two_kernels() {
    let (double, square, mut y) = (|v: u32| 2 * v, |v: u32| v * v, [0; 2]);
    apply::<_, 1>(double, &[3, 4], &mut y);
    assert_eq!(y, [6, 8]);
    apply::<_, 1>(square, &[3, 4], &mut y);
    #[target]
    {
        y[0] = double(y[0]);
    }
    assert_eq!(y, [18, 16]);
}

struct Solver<Real> {
    weights: Vec<Real>,
    out: Vec<Real>,
    size: (usize, usize),
    /// Cannot be mapped, and need not be.
    calls: Cell<u32>,
}

trait Step {
    fn step(&mut self, x: &[f32]);
}

#[offload]
impl<Real: Pod + std::ops::Mul<Output = Real>> Solver<Real> {
    #[target(map(to: self.weights))]
    fn weigh(&mut self, x: &[Real]) {
        #[teams_distribute_parallel_for]
        for i in 0..self.size.0 {
            self.out[i + self.size.1] = self.weights[i] * x[i];
        }
    }

    #[target]
    fn first(x: &[Real]) -> Real {
        x[0]
    }
}

#[offload]
impl Step for Solver<f32> {
    #[target]
    fn step(&mut self, x: &[f32]) {
        self.calls.set(self.calls.get() + 1);
        #[teams_distribute_parallel_for]
        for out in self.out.iter_mut() {
            *out += x[0] + self.weights.len() as f32;
        }
    }
}

#[test]
fn fields_are_captured_one_by_one() {
    let mut solver = Solver { weights: vec![2.0, 3.0], out: vec![0.0; 3], size: (2, 1), calls: Cell::new(0) };
    solver.weigh(&Mapped::new(vec![5.0, 7.0]));
    solver.step(&[0.5]);
    assert_eq!((&solver.out[..], solver.calls.get(), Solver::first(&[4_u8])), (&[2.5, 12.5, 23.5][..], 1, 4));
}

#[derive(Clone, Copy, Debug, Map, PartialEq)]
struct Point {
    x: i32,
    y: i32,
}

#[test]
#[offload]
#[allow(non_snake_case)]
fn names_resolve_as_they_do_in_serial_code() {
    let (x, A, unused, limit) = (3, [10, 20], Cell::new(1), Some(2));
    let mut total = 0;
    let point = #[target]
    {
        let unused = A[1];
        let y = match limit {
            Some(x) if x > 1 => x + unused,
            None | Some(_) => x,
        };
        let shadow = |x: i32| x * 2;
        assert!(matches!(limit, Some(n) if n < x), "{x} is too small for {limit:?}");
        total += shadow(A[0]);
        Point { x, y }
    };
    assert_eq!((point, total, unused.get()), (Point { x: 3, y: 22 }, 20, 1));
}

#[target]
fn pass_along(x: &mut [u8], y: &mut [u8], pair: &mut (Option<u8>, u8)) {
    for (x, y) in x.iter_mut().zip(y) {
        *y += *x;
    }
    let alias = x;
    alias[0] = 9;
    let (_, ref mut second) = *pair;
    *second = 8;
}

#[test]
#[offload]
fn references_are_passed_on_and_patterns_write() {
    let (mut x, mut y, mut pair) = ([1], [2], (Some(3), 4));
    pass_along(&mut x, &mut y, &mut pair);
    #[target]
    if let Some(ref mut first) = pair.0 {
        *first += 1;
    }
    assert_eq!((x, y, pair), ([9], [3], (Some(4), 8)));

    let mut options = vec![Some(1), None, Some(3)];
    #[target_teams_distribute_parallel_for]
    for i in 0..3 {
        if let Some(ref mut value) = options[i] {
            *value *= 2;
        }
    }
    assert_eq!(options, [Some(2), None, Some(6)]);
}

#[test]
#[offload]
fn direction_follows_use_and_not_type() {
    let (mut read, mut written) = (vec![1_u32; 100], vec![1_u32; 10]);
    let (source, target, scale) = (&mut read, &mut written, 3);
    let ((), counters) = omp::count(|| {
        #[target_teams_distribute_parallel_for]
        for i in 0..10 {
            target[i] += scale * source[i];
        }
    });
    assert_eq!(
        (counters.bytes_to_device, counters.bytes_from_device),
        (copied::<u32>(110), copied::<u32>(10))
    );
    assert_eq!(written, [4; 10]);
}

#[test]
#[offload]
fn aligned_and_large_values_arrive_intact() {
    macro_rules! aligned {
        ($($name:ident $align:literal)*) => {$(
            #[derive(Clone, Copy, Map)]
            #[repr(align($align))]
            struct $name(u8, [u32; 3]);
        )*};
    }
    aligned!(Sixteen 16 ThirtyTwo 32 SixtyFour 64);
    #[derive(Map)]
    struct Large([u64; 1000]);
    let (byte, a, b, c) = (1_u8, Sixteen(2, [3; 3]), ThirtyTwo(4, [5; 3]), SixtyFour(6, [7; 3]));
    let (large, table) = (Large(std::array::from_fn(|i| i as u64)), [9_u16; 5000]);
    let (values, misalignment) = #[target]
    {
        let (a, b, c, large) = (&a, &b, &c, &large);
        let addresses =
            [(&raw const *a).addr() % 16, (&raw const *b).addr() % 32, (&raw const *c).addr() % 64];
        (([byte, a.0, b.0, c.0], [a.1, b.1, c.1], large.0[999 * usize::from(byte)], table[4999]), addresses)
    };
    assert_eq!((values, misalignment), (([1, 2, 4, 6], [[3; 3], [5; 3], [7; 3]], 999, 9), [0; 3]));
    let sum = #[target]
    {
        let (a, c) = (&a, &c);
        u32::from(a.0) + c.1[2] + ((&raw const *c).addr() % 64) as u32
    };
    assert_eq!(sum, 9);
}

#[target]
fn sum_both(a: &[u32], b: &[u32]) -> u32 {
    a.iter().chain(b).sum()
}

#[test]
fn slices_may_overlap_or_be_empty() {
    let v = Vec::from_iter(0..10);
    assert_eq!(sum_both(&v[..6], &v[4..]), 15 + 39);
    assert_eq!(omp::count(|| sum_both(&v, &v[4..])).1.bytes_to_device, copied::<u32>(10));
    assert_eq!(omp::count(|| sum_both(&[], &v[..0])).1.copies_to_device, 0);
    let mut nothing = [(); 5];
    assert_eq!(omp::count(|| apply::<_, 1>(|()| (), &[(); 5], &mut nothing)).1.allocations, 0);
}

#[offload]
fn add_section(a: &[u32], c: &mut [u32], mapped: std::ops::Range<usize>, used: std::ops::Range<usize>) {
    #[target_teams_distribute_parallel_for(map(to: a[mapped.start..mapped.end]), map(tofrom: c[2..=5]))]
    for i in used {
        c[i] += a[i] + a.len() as u32;
    }
}

#[test]
fn a_section_moves_only_its_elements_and_keeps_their_indices() {
    let (a, mut c) = (Vec::from_iter(0..10), [0; 8]);
    let ((), counters) = omp::count(|| add_section(&a, &mut c, 3..9, 3..6));
    assert_eq!(c, [0, 0, 0, 13, 14, 15, 0, 0]);
    assert_eq!((counters.bytes_to_device, counters.bytes_from_device), (copied::<u32>(10), copied::<u32>(4)));
    assert_mentions(
        panic_of(|| add_section(&a, &mut c, 3..9, 2..3)),
        &["`a[2]` is outside the mapped section", "starts at 3"],
    );
    assert_mentions(
        panic_of(|| add_section(&a, &mut c, 3..9, 6..7)),
        &["`c[6]` is outside the mapped section"],
    );
    assert_mentions(
        panic_of(|| add_section(&a, &mut c, 3..11, 3..4)),
        &["`a[mapped.start..mapped.end]`", "is 3..11", "within 0..10", "captures.rs"],
    );
    assert_eq!(c, [0, 0, 0, 13, 14, 15, 0, 0]);
}

#[test]
#[offload]
fn two_clauses_on_one_variable_are_one_tofrom() {
    let mut pair = (vec![1; 4], vec![1; 4]);
    #[target_teams_distribute_parallel_for(map(to: pair.0), map(from: pair.0, pair.1[..2]), map(to: pair.1[..2]))]
    for i in 0..2 {
        pair.0[i] += 1;
        pair.1[i] += 2;
    }
    assert_eq!(pair, (vec![2, 2, 1, 1], vec![3, 3, 1, 1]));
}

#[test]
#[offload]
fn device_pointers_go_out_and_in() {
    let mut buffer = Device::current().allocate::<u32>(6).unwrap();
    let (x, mut y) = (Mapped::new(vec![1_u32, 2, 3, 4]), Mapped::<Vec<u32>>::zeroed(4));
    buffer.write(1, &[10, 20]).unwrap();
    let (raw, from, to) = (buffer.as_mut_ptr(), x.as_device_ptr(), y.as_device_ptr_mut());
    #[target_teams_distribute_parallel_for(is_device_ptr(raw, from, to))]
    for i in 0..4 {
        // SAFETY: all three have four elements, and each iteration has its own.
        unsafe {
            *raw.add(i) += *from.add(i);
            *to.add(i) = 2 * *raw.add(i);
        }
    }
    let (mut elsewhere, mut read) = (Device::new_sim().allocate::<u32>(7).unwrap(), [9; 7]);
    elsewhere.copy_from(1, &buffer).unwrap();
    elsewhere.read(0, &mut read).unwrap();
    assert_eq!((read, &y[..]), ([0, 1, 12, 23, 4, 0, 0], &[2, 24, 46, 8][..]));
    assert_mentions(
        buffer.write(5, &[1, 2]).unwrap_err(),
        &["2 elements at 5", "which has 6", "captures.rs"],
    );
}

#[target]
fn narrow(x: &[half::bf16], y: &mut [half::f16]) {
    #[teams_distribute_parallel_for]
    for (x, y) in x.iter().zip(y) {
        *y += half::f16::from_f32(x.to_f32());
    }
}

#[test]
fn half_precision_numbers_are_elements() {
    let mut y = [half::f16::ONE; 3];
    narrow(&[0.5, -3.0, 1e6].map(half::bf16::from_f32), &mut y);
    assert_eq!(y.map(half::f16::to_f32), [1.5, -2.0, f32::INFINITY]);
}
