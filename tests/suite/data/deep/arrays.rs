//! ndarray's arrays and views, as values.

use crate::data::mapped::moving;
use ndarray::{Array, Array2, ArrayViewMut2, IxDyn, s};
use omp::prelude::*;
use omp_test_library::apply;

fn numbered(rows: usize, columns: usize) -> Array2<i32> {
    Array2::from_shape_fn((rows, columns), |(i, j)| (100 * i + j) as i32)
}

#[test]
fn arrays_and_views_of_any_strides_are_read() {
    let (whole, dynamic) = (numbered(6, 8), Array::from_elem(IxDyn(&[1, 2, 1, 2, 1, 2]), 7));
    let (turned, mut cut) = (whole.slice(s![..;-2, 1..;3]).reversed_axes(), whole.clone());
    cut.slice_collapse(s![2.., ..;-1]);
    let (repeated, empty) = (whole.broadcast((2, 6, 8)).unwrap(), whole.slice(s![..0, ..]));
    let read = |i: usize| {
        [turned[[i, 2]], cut[[3, i]], repeated[[1, i, 7]], dynamic.as_slice().unwrap()[i], empty.len() as i32]
    };
    let mut seen = [[0; 5]; 3];
    apply(&mut seen, |i, seen| *seen = read(i));
    assert_eq!(seen, [0, 1, 2].map(read));
}

#[test]
fn interleaved_views_write_only_their_own_elements() {
    let negate = |n: usize, view: &mut ArrayViewMut2<i32>| view[[1, n]] *= -1;
    let (mut a, mut expected) = (numbered(4, 6), numbered(4, 6));
    let parts = (s![.., ..;2], s![..;-1, 1..;2]);
    apply(&mut <[_; 2]>::from(a.multi_slice_mut(parts)), negate);
    <[_; 2]>::from(expected.multi_slice_mut(parts))
        .iter_mut()
        .enumerate()
        .for_each(|(n, view)| negate(n, view));
    assert_eq!(a, expected);
}

#[test]
#[offload]
fn a_mapped_array_stays_on_the_device() {
    let mut a = moving(12, 0, || Mapped::new(numbered(3, 4)));
    moving(0, 0, || {
        for i in 0..a.nrows() {
            #[target]
            {
                a[[i, 3]] += 1;
            }
        }
    });
    assert_eq!(moving(0, 12, || a.column(3).to_vec()), [4, 104, 204]);
}

#[test]
fn lanes_reach_along_their_own_axis_too() {
    let (whole, mut sums) = (numbered(5, 6), [0; 3]);
    let part = whole.slice(s![..3, ..;-2]);
    let rows = part.rows();
    apply(&mut sums, |i, sum| *sum = rows.clone().into_iter().nth(i).unwrap().fold(0, |sum, x| sum + x));
    assert_eq!(sums, [9, 309, 609]);
}
