//! ndarray's `Zip`.

use ndarray::{Array, ArrayView1, Axis, Zip, s};
use omp::prelude::*;

#[test]
fn a_zip_visits_each_element_once_and_no_gap() {
    for shape in [(0, 3, 2), (1, 2, 1), (3, 5, 7), (2, 67, 131)] {
        let x = Array::from_shape_fn(shape, |(i, j, k)| (i * 10_000 + j * 100 + k) as i64);
        let (mut got, scale) = (x.reversed_axes().to_owned(), 3);
        let (x, mut want) = (got.mapv(|x| x + 1), got.clone());
        let step = |at: (usize, usize, usize), sum: &mut i64, &x: &i64| *sum += scale * x + at.1 as i64;
        let (part, other) = (s![..;-1, ..;2, ..], s![.., ..;-2, ..]);
        Zip::indexed(want.slice_mut(part)).and(x.slice(other)).for_each(step);
        Zip::indexed(got.slice_mut(part)).and(x.slice(other)).target_for_each(step);
        assert_eq!(got, want);
    }
}

#[test]
fn a_zip_may_give_rows() {
    let x = Array::from_shape_fn((50, 9), |(i, j)| (i * j) as u32);
    let mut sums = Array::from_elem(50, 0_u32);
    Zip::from(&mut sums).and(x.rows()).target_for_each(|sum, row: ArrayView1<u32>| *sum = row.iter().sum());
    assert_eq!(sums, x.sum_axis(Axis(1)));
}
