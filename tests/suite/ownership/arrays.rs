//! Loops over ndarray's arrays. Each is compared with ndarray's own serial code.

use crate::support::{assert_mentions, copied, line_of, numbered, panic_of, permutation};
use ndarray::{
    Array, Array1, Array2, Array3, ArrayRef2, ArrayView2, ArrayViewD, ArrayViewMut2, ArrayViewMut3,
    ArrayViewMutD, Axis, IxDyn, ShapeBuilder, s,
};
use omp::prelude::*;

#[target]
fn add_transposed(a: ArrayView2<usize>, mut b: ArrayViewMut2<usize>) {
    #[teams_distribute_parallel_for(collapse(2))]
    for i in 0..a.ncols() {
        for j in 0..a.nrows() {
            b[[i, j]] += a[[j, i]] * b.ncols() + a.column(i).len(); // added
        }
    }
}

#[test]
fn views_of_any_strides_are_written_and_their_gaps_are_left_alone() {
    let parts = [s![.., ..], s![1..5, 2..], s![..;2, ..;3], s![..;-1, ..], s![..;-2, 1..;-3], s![..0, ..]];
    for (part, is_column_major) in parts.into_iter().flat_map(|part| [(part, false), (part, true)]) {
        let mut b = numbered((6, 7).set_f(is_column_major));
        let (mut expected, (rows, columns)) = (b.clone(), b.slice(part).dim());
        let a = numbered((columns, rows));
        expected.slice_mut(part).zip_mut_with(&a.t(), |b, a| *b += a * columns + columns);
        add_transposed(a.view(), b.slice_mut(part));
        assert_eq!(b, expected, "{part:?}");
    }
}

#[test]
fn interleaved_views_are_written_at_the_same_time() {
    let (mut b, ones) = (Array2::zeros((4, 8)), Array2::from_elem((4, 4), 1));
    let (even, odd) = b.multi_slice_mut((s![.., ..;2], s![.., 1..;2]));
    std::thread::scope(|scope| {
        for mut view in [even, odd] {
            let ones = ones.view();
            scope.spawn(move || (0..20).for_each(|_| add_transposed(ones, view.view_mut())));
        }
    });
    assert_eq!(b, Array2::from_elem((4, 8), 160));
}

#[test]
#[offload]
fn a_bad_index_or_a_race_names_the_element() {
    let mut b = numbered((2, 3));
    let message = panic_of(|| add_transposed(numbered((4, 1)).view(), b.view_mut()));
    let place = format!("arrays.rs:{}:", line_of(include_str!("arrays.rs"), "added"));
    assert_mentions(message, &["no `b[[0, 3]]`", &place]);
    let read = panic_of(|| {
        #[target_teams_distribute_parallel_for]
        for i in 0..2 {
            b[(i, 1)] = b[(0, 1)];
        }
    });
    assert_mentions(read, &["reads `b[[0, 1]]`"]);
    let overlap = panic_of(|| {
        #[target_teams_distribute_parallel_for(collapse(2))]
        for i in 0..2 {
            for j in 0..2 {
                b[[0, i + j]] = 0;
            }
        }
    });
    assert_mentions(overlap, &["same element of `b`"]);
}

#[target]
fn fill_dynamic(mut b: ArrayViewMutD<usize>) {
    #[teams_distribute_parallel_for(collapse(2))]
    for i in 0..b.shape()[0] {
        for k in 0..4 {
            for j in 0..2 {
                if k < b.shape()[2] {
                    b[[i, j, k, 0, 0]] = b.len() + b.ndim() + i * 100 + j * 10 + k;
                }
            }
        }
    }
}

#[test]
#[offload]
fn arrays_of_any_dimension_are_indexed() {
    let (mut line, mut dynamic) = (Array1::zeros(4), Array::zeros(IxDyn(&[2, 2, 3, 1, 1])));
    let mut turned = line.slice_mut(s![..;-1]);
    #[target_teams_distribute_parallel_for(map(from: turned))]
    for i in 0..3 {
        turned[i] = i + turned.dim();
    }
    assert_eq!(line.to_vec(), [0, 6, 5, 4]);
    fill_dynamic(dynamic.view_mut());
    assert!(dynamic.indexed_iter().all(|(at, &value)| value == 17 + at[0] * 100 + at[1] * 10 + at[2]));
    assert_mentions(
        panic_of(|| fill_dynamic(numbered((1, 1, 1)).into_dyn().view_mut())),
        &["one index for each"],
    );
}

#[target]
fn relax(mut u: ArrayViewMut3<usize>, colours: usize) {
    for colour in 0..2 {
        #[teams_distribute_parallel_for(collapse(3), disjoint(u))]
        for i in 1..3 {
            for j in 1..3 {
                for k in 1..3 {
                    if (i + j + k) % colours == colour {
                        u[[i, j, k]] += u[[i - 1, j, k]] + u[[i, j + 1, k]] + u[[i, j, k - 1]];
                    }
                }
            }
        }
    }
}

#[test]
#[offload]
fn disjoint_fields_and_atomics_work_on_arrays() {
    let (mut u, mut expected) = (numbered((4, 4, 4)), numbered((4, 4, 4)));
    for (i, j, k) in [0, 1].into_iter().flat_map(|colour| {
        ndarray::indices((2, 2, 2)).into_iter().filter(move |(i, j, k)| (i + j + k + 3) % 2 == colour)
    }) {
        expected[[i + 1, j + 1, k + 1]] +=
            expected[[i, j + 1, k + 1]] + expected[[i + 1, j + 2, k + 1]] + expected[[i + 1, j + 1, k]];
    }
    relax(u.view_mut(), 2);
    assert_eq!(u, expected);
    assert_mentions(panic_of(|| relax(u.view_mut(), 1)), &["`u[[", "not `disjoint`"]);

    let (mut pairs, mut counts) = (numbered((2, 2)).map(|&n| (n, 0)), Array2::<u32>::zeros((2, 2)));
    #[target_teams_distribute_parallel_for(collapse(2))]
    for i in 0..2 {
        for j in 0..2 {
            pairs[[i, j]].1 = pairs[[j, i]].0;
            #[atomic]
            counts[[i * j, 1]] += 1;
        }
    }
    assert_eq!(
        (pairs.map(|pair| pair.1), counts),
        (numbered((2, 2)).reversed_axes(), ndarray::array![[0, 3], [0, 1]])
    );
}

/// Runs the same loops with and without their directives.
macro_rules! cuts {
    ($name:ident: $view:ident $(#[$directive:meta])?) => {
        #[offload]
        fn $name(mut a: $view<usize>, weights: ArrayView2<usize>) {
            $(#[$directive])?
            for (i, mut plane) in a.outer_iter_mut().enumerate() {
                plane[[1, 0]] += i + plane[[0, 1]] + plane.len();
            }
            $(#[$directive])?
            for (mut plane, weights) in a.axis_iter_mut(Axis(2)).rev().zip(weights.outer_iter()) {
                plane[[2, 1]] *= weights[1];
            }
            $(#[$directive])?
            for (n, mut row) in a.rows_mut().into_iter().enumerate() {
                row.iter_mut().for_each(|element| *element = *element * 2 + n);
            }
            $(#[$directive])?
            for (mut lane, column) in a.lanes_mut(Axis(1)).into_iter().zip(weights.columns()) {
                lane[1] += column[2];
            }
            $(#[$directive])?
            for (n, (element, weight)) in a.iter_mut().zip(&weights).enumerate() {
                *element += n * weight;
            }
        }
    };
}
cuts!(cut_serially: ArrayViewMut3);
cuts!(cut_in_kernels: ArrayViewMut3 #[target_teams_distribute_parallel_for]);
cuts!(cut_in_place: ArrayViewMut3 #[parallel_for]);
cuts!(cut_dynamic_in_kernels: ArrayViewMutD #[target_teams_distribute_parallel_for]);
cuts!(cut_dynamic_in_place: ArrayViewMutD #[parallel_for]);

#[test]
fn a_header_cuts_an_array_as_ndarray_does() {
    let (weights, one_row) = (numbered((5, 6)), numbered((1, 6)));
    for (part, weights) in [
        (s![.., .., ..], weights.view()),
        (s![..;-1, 1..;2, ..;-2], weights.slice(s![..;-1, ..;2])),
        (s![.., .., ..], one_row.broadcast((5, 6)).unwrap()),
    ] {
        let [expected, rest @ ..] = [cut_serially, cut_in_kernels, cut_in_place].map(|cut| {
            let mut a = numbered((3, 4, 5));
            cut(a.slice_mut(part), weights);
            a
        });
        let dynamic = [cut_dynamic_in_kernels, cut_dynamic_in_place].map(|cut| {
            let mut a = numbered((3, 4, 5));
            cut(a.slice_mut(part).into_dyn(), weights);
            a
        });
        assert!(rest.iter().chain(&dynamic).all(|a| *a == expected), "{rest:?} {dynamic:?} {expected:?}");
    }
}

#[test]
#[offload]
fn a_view_of_dynamic_axes_is_written_by_one_loop_and_read_by_the_next() {
    fn bump(plane: &mut ndarray::ArrayRefD<usize>) {
        plane[[0, 1]] += 10;
    }
    let (mut a, mut seen) = (numbered(vec![2, 2, 2]), [0; 2]);
    let mut view = a.view_mut();
    #[target_teams_distribute_parallel_for]
    for mut plane in view.outer_iter_mut() {
        bump(&mut plane);
    }
    #[target_teams_distribute_parallel_for]
    for i in 0..2 {
        seen[i] = view[[i, 0, 1]];
    }
    assert_eq!(seen, [11, 15]);
}

#[target]
fn add_to_planes(mut a: ArrayViewMutD<usize>, b: ArrayViewD<usize>) {
    #[teams_distribute(thread_limit(4))]
    for mut plane in a.outer_iter_mut() {
        #[parallel_for(collapse(2))]
        for j in 0..plane.shape()[0] {
            for k in 0..plane.shape()[1] {
                plane[[j, k]] += b[[j, k]];
            }
        }
    }
    #[teams_distribute(thread_limit(4))]
    for i in 0..2 {
        #[parallel_for]
        for j in 0..3 {
            a[[i, j, 0]] += 100;
        }
    }
}

#[test]
#[offload]
fn a_parallel_for_writes_an_array_of_dynamic_axes() {
    let (mut a, b) = (numbered(vec![2, 3, 5]), numbered(vec![3, 5]));
    let mut expected = &a + &b;
    expected.slice_mut(s![.., .., 0]).map_inplace(|element| *element += 100);
    add_to_planes(a.view_mut(), b.view());
    assert_eq!(a, expected);
    let mut line = numbered(vec![3]);
    #[parallel_for]
    for i in 0..3 {
        line[i] += line.len();
    }
    assert_eq!(line.as_slice().unwrap(), [3, 4, 5]);
    assert_mentions(
        panic_of(|| add_to_planes(numbered(vec![2, 3, 5, 1]).view_mut(), b.view())),
        &["one index for each"],
    );
}

#[test]
#[offload]
fn a_team_shares_a_subview_or_a_part_of_an_index() {
    let (mut a, to) = (Array3::<usize>::zeros((2, 3, 5)), permutation(1, 5));
    #[target_teams_distribute(thread_limit(4))]
    for mut plane in a.outer_iter_mut() {
        #[parallel_for(collapse(2))]
        for j in 0..3 {
            for k in 0..5 {
                plane[[j, k]] = j * 5;
            }
        }
        #[parallel_for(disjoint(plane))]
        for k in 0..5 {
            (0..3).for_each(|j| plane[[j, to[k]]] += to[k]);
        }
    }
    #[target_teams_distribute(thread_limit(4))]
    for i in 0..2 {
        #[parallel_for]
        for j in 0..3 {
            for k in 0..a.dim().2 {
                a[[i, j, k]] += i * 15;
            }
        }
    }
    assert_eq!(a, numbered((2, 3, 5)));
}

#[target]
fn shift(a: &ArrayRef2<usize>, b: &mut ArrayRef2<usize>) {
    #[teams_distribute_parallel_for]
    for i in 0..a.nrows() {
        b[[i, 0]] = a[[i, 1]];
    }
}

#[test]
#[offload]
fn a_mapped_array_stays_on_the_device() {
    let (mut a, mut b) = (Mapped::new(numbered((3, 4))), Mapped::new(numbered((3, 4))));
    let ((), counters) = omp::count(|| {
        for _ in 0..3 {
            #[target_teams_distribute_parallel_for(collapse(2))]
            for i in 0..b.nrows() {
                for j in 0..b.ncols() {
                    b[[i, j]] += a[[i, j]] * (b.len() / 12);
                }
            }
            #[target_teams_distribute_parallel_for]
            for (mut a, b) in a.rows_mut().into_iter().zip(b.rows()) {
                a.assign(&b);
            }
        }
    });
    assert_eq!((counters.bytes_to_device, counters.bytes_from_device), (0, 0));
    let (last, counters) = omp::count(|| a[[2, 3]]);
    assert_eq!((last, counters.bytes_from_device), (88, copied::<usize>(12)));
    shift(&a, &mut b);
    assert_eq!(b.column(0).to_vec(), [8, 40, 72]);
}

#[target]
fn add_sums(a: &Array2<usize>, b: &mut Array2<usize>) {
    let (rows, columns) = b.dim();
    #[teams_distribute_parallel_for(collapse(2))]
    for i in 0..rows {
        for j in 0..columns {
            b[[i, j]] += a.row(i).sum() + a.slice(s![.., j]).iter().sum::<usize>();
        }
    }
    #[teams_distribute_parallel_for]
    for (mut b, a) in b.outer_iter_mut().zip(a.rows()) {
        b += &a;
    }
}

#[test]
#[offload]
fn a_function_takes_arrays_plain_or_mapped() {
    let (a, mut b) = (Array2::ones((2, 3)), Array2::zeros((2, 3)));
    add_sums(&a, &mut b);
    #[target_teams_distribute_parallel_for]
    for mut column in b.slice_mut(s![1.., ..]).axis_iter_mut(Axis(1)) {
        column.fill(2);
    }
    let (a, mut b) = (Mapped::new(a), Mapped::new(b));
    let ((), counters) = omp::count(|| add_sums(&a, &mut b));
    assert_eq!((counters.bytes_from_device, b.column(2).to_vec()), (0, vec![12, 8]));
}
