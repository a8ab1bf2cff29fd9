//! Arrays whose number of axes is known only at run time. ndarray boxes the shapes of more than four.

#[allow(dead_code, reason = "the suite uses the rest")]
#[path = "suite/support.rs"]
mod support;

use ndarray::{
    ArrayD, ArrayRefD, ArrayViewD, ArrayViewMutD, Axis, Dimension, IxDyn, Slice, SliceInfoElem, Zip, arr0, s,
};
use omp::{Device, DeviceKind, prelude::*};
use support::{assert_mentions, line_of, numbered, panic_of};

/// Arrays of so many axes, of unequal lengths. Each comes in row-major order, and then turned and with gaps.
fn samples(axes: &[usize]) -> Vec<ArrayD<usize>> {
    let pair = |&ndim: &usize| {
        let shape = Vec::from_iter([3, 2, 4, 1, 2, 2, 1, 2].into_iter().chain([1, 2].repeat(20)).take(ndim));
        let mut turned = numbered(shape.clone());
        turned.slice_each_axis_inplace(|it| Slice::new(0, None, [-1, 1, -2][it.axis.0 % 3]));
        [numbered(shape), turned.reversed_axes()]
    };
    axes.iter().flat_map(pair).collect()
}

/// Whether kernels run what the compiler's passes have made, and so have no heap.
fn is_compiled() -> bool {
    match Device::current().kind() {
        DeviceKind::Host => false,
        DeviceKind::Sim => std::env::var("OMP_SIM_STYLE").is_ok_and(|style| style == "compiled"),
        _ => true,
    }
}

fn read<const METHOD: usize>(a: &ArrayRefD<usize>) -> usize {
    let mix = |hash: usize, &element: &usize| hash.wrapping_mul(31).wrapping_add(element);
    match METHOD {
        0 => a.iter().fold(0, mix),
        1 => a.sum() + a.fold(0, |most, &element| most.max(element)),
        2 => a.index_axis(Axis(0), a.shape()[0] - 1).iter().fold(0, mix),
        3 => a.t().view().iter().fold(0, mix),
        4 => a.slice(&[SliceInfoElem::from(Slice::new(0, None, -1)); 16][..a.ndim()]).iter().fold(0, mix),
        5 => a.indexed_iter().map(|(at, element)| at.slice().iter().sum::<usize>() * element).sum(),
        6 => a[IxDyn::zeros(a.ndim())] + a.get(a.raw_dim()).map_or(7, |_| 0),
        7 => Zip::from(a).and(a).fold(0, |sum, a, b| sum + a * b),
        8 => a.view().insert_axis(Axis(1)).shape().iter().fold(0, mix),
        9 => a.outer_iter().map(|part| part.sum()).max().unwrap(),
        _ => a.rows().into_iter().map(|row| row[0]).fold(0, |hash, first| mix(hash, &first)),
    }
}

/// Each method has a kernel of its own, as one kernel with them all would be slow to assemble.
#[offload]
fn check_method<const METHOD: usize>(a: ArrayViewD<usize>) {
    let mut results = [0; 2];
    #[target_teams_distribute_parallel_for]
    for result in results.iter_mut() {
        *result = read::<METHOD>(&a);
    }
    assert_eq!(results, [read::<METHOD>(&a); 2], "method {METHOD} on {:?}", a.shape());
}

#[test]
fn methods_that_copy_a_shape_give_the_hosts_results() {
    macro_rules! checks {
        ($($method:literal)*) => { [$(check_method::<$method>),*] };
    }
    for a in samples(&[1, 2, 4, 5, 6, 8, 12]) {
        checks!(0 1 2 3 4 5 6 7 8 9 10).iter().for_each(|check| check(a.view()));
    }
}

#[test]
#[offload]
fn every_kind_of_array_brings_its_boxed_shape() {
    let (owned, mut other) = (numbered(vec![2, 1, 3, 2, 1, 2]), numbered(vec![2, 2, 2, 2, 3]));
    let mapped = Mapped::new(owned.clone());
    let reference: &ArrayRefD<usize> = &owned;
    let turned = other.slice_mut(s![..;-1, .., .., .., ..;2]).into_dyn();
    let empty = owned.slice(s![.., .., ..0, .., .., ..]).into_dyn();
    let expected = [0, 1].map(|i| [reference[[i, 0, 2, 1, 0, 1]], turned[[i, 1, 0, 1, 1]], 276, 276, 0]);
    let mut seen = [[1; 5]; 2];
    #[target_teams_distribute_parallel_for]
    for i in 0..2 {
        seen[i] =
            [reference[[i, 0, 2, 1, 0, 1]], turned[[i, 1, 0, 1, 1]], owned.sum(), mapped.sum(), empty.sum()];
    }
    assert_eq!(seen, expected);
}

/// Runs the same loops with and without their directives.
macro_rules! cuts {
    ($elements:ident $subviews:ident $(#[$directive:meta])?) => {
        #[offload]
        fn $elements(mut a: ArrayViewMutD<usize>, b: ArrayViewD<usize>) {
            $(#[$directive])?
            for (n, (a, b)) in a.iter_mut().zip(b.iter()).enumerate() {
                *a += n * b;
            }
            $(#[$directive])?
            for (n, (mut a, b)) in a.rows_mut().into_iter().zip(b.rows()).enumerate() {
                a[0] += n + b[b.len() - 1];
            }
            let axis = Axis(a.ndim() / 2);
            $(#[$directive])?
            for (mut a, b) in a.lanes_mut(axis).into_iter().zip(b.lanes(axis)) {
                a += &b;
            }
        }
        #[offload]
        fn $subviews(mut a: ArrayViewMutD<usize>, b: ArrayViewD<usize>) {
            $(#[$directive])?
            for (n, mut a) in a.outer_iter_mut().enumerate() {
                let plain: &mut ArrayViewMutD<usize> = &mut a;
                let value = plain.sum() + plain.ndim() + n;
                plain.fill(value);
            }
            let axis = Axis(a.ndim() / 2);
            $(#[$directive])?
            for (a, b) in a.axis_iter_mut(axis).zip(b.axis_iter(axis)) {
                Zip::from(a).and(b).for_each(|a, b| *a += b);
            }
        }
    };
}
cuts!(elements_serially subviews_serially);
cuts!(elements_in_kernels subviews_in_kernels #[target_teams_distribute_parallel_for]);
cuts!(elements_in_place subviews_in_place #[parallel_for]);

fn assert_alike(axes: &[usize], forms: [fn(ArrayViewMutD<usize>, ArrayViewD<usize>); 3]) {
    for b in samples(axes) {
        let [expected, rest @ ..] = forms.map(|form| {
            let mut a = b.clone();
            form(a.view_mut(), b.view());
            a
        });
        assert!(expected != b && rest.iter().all(|a| *a == expected), "{:?}", b.shape());
    }
}

#[test]
#[offload]
fn a_header_takes_the_elements_and_lanes_of_up_to_32_axes() {
    let forms = [elements_serially, elements_in_kernels, elements_in_place];
    assert_alike(&[1, 3, 5, 7, 8, 12, 20], forms);
    for form in forms {
        for shape in [vec![], vec![1; 32]] {
            let (mut a, b) = (ArrayD::from_elem(shape.clone(), 1), ArrayD::from_elem(shape, 5));
            form(a.view_mut(), b.view());
            assert_eq!(a.sum(), 11);
        }
        form(ArrayD::zeros(vec![2, 0, 3]).view_mut(), ArrayD::zeros(vec![2, 0, 3]).view());
    }
    let (mut a, b) = (numbered(vec![1; 33]), numbered(vec![1; 33]));
    assert_mentions(panic_of(|| elements_in_kernels(a.view_mut(), b.view())), &["more than 32 axes"]);

    let mut scalar = arr0(4);
    #[target_teams_distribute_parallel_for]
    for element in scalar.iter_mut() {
        *element += 1;
    }
    assert_eq!(scalar, arr0(5));
}

#[test]
fn a_header_gives_plain_subviews() {
    assert_alike(&[1, 2, 5, 6, 9, 12], [subviews_serially, subviews_in_kernels, subviews_in_place]);
    subviews_in_kernels(ArrayD::zeros(vec![2, 0, 3]).view_mut(), ArrayD::zeros(vec![2, 0, 3]).view());
    let (mut a, b) = (numbered(vec![]), numbered(vec![]));
    assert_mentions(panic_of(|| subviews_in_kernels(a.view_mut(), b.view())), &["no such axis"]);
}

/// Only a long loop of a release build runs a kernel's jammed variants.
#[test]
fn a_long_loop_takes_parts_of_many_axes() {
    let count = if cfg!(debug_assertions) { 300 } else { 300_000 };
    let b = numbered(vec![count, 1, 2, 1, 1, 2]);
    for forms in [[elements_serially, elements_in_kernels], [subviews_serially, subviews_in_kernels]] {
        let [expected, a] = forms.map(|form| {
            let mut a = b.clone();
            form(a.view_mut(), b.view());
            a
        });
        assert!(a == expected && a != b);
    }
}

#[test]
#[offload]
fn a_thread_prints_while_it_holds_a_shape() {
    let (a, mut sum) = (numbered(vec![2; 6]), 0);
    #[target]
    {
        let part = a.index_axis(Axis(0), 0);
        println!("a part has the shape {:?}", part.shape());
        sum = part.sum();
    }
    assert_eq!(sum, 496);
}

#[target]
fn add_totals_in_teams(mut a: ArrayViewMutD<usize>, b: ArrayViewD<usize>) {
    #[teams_distribute(thread_limit(4))]
    for (mut a, b) in a.outer_iter_mut().zip(b.outer_iter()) {
        let mut total = 0;
        #[parallel_for(reduction(+: total))]
        for j in 0..b.shape()[0] {
            total += b.index_axis(Axis(0), j).sum();
        }
        #[parallel_for]
        for mut part in a.outer_iter_mut() {
            part += total;
        }
    }
}

#[test]
fn workers_read_the_main_threads_subviews_and_make_their_own() {
    for b in samples(&[2, 5, 6, 7, 12]) {
        let (mut a, mut expected) = (b.clone(), b.clone());
        expected.outer_iter_mut().for_each(|mut part| part += part.sum());
        add_totals_in_teams(a.view_mut(), b.view());
        assert_eq!(a, expected);
    }
}

#[test]
#[offload]
fn a_thread_reuses_its_room_and_drops_its_shapes_before_a_reduction() {
    let (a, mut total) = (numbered(vec![2; 7]), 0);
    #[target_teams_distribute_parallel_for(reduction(+: total))]
    for i in 0..1000 {
        total += a.index_axis(Axis(i % 7), 1).indexed_iter().map(|(at, _)| at[5]).sum::<usize>();
    }
    assert_eq!(total, 32_000);
}

#[target]
fn largest_sum(a: ArrayViewD<usize>) -> usize {
    let mut largest = 0;
    #[teams_distribute_parallel_for]
    for part in a.outer_iter() {
        let sum = part.sum();
        #[critical(largest)] // locked
        {
            largest = largest.max(sum);
        }
    }
    largest
}

#[target]
fn sum_recursively(a: ArrayViewD<usize>, sums: &mut [usize]) {
    fn sum(a: ArrayViewD<usize>) -> usize {
        if a.ndim() == 0 {
            return a[[]];
        }
        sum(a.index_axis(Axis(0), 0)) ^ sum(a.index_axis(Axis(0), 1)).rotate_left(1)
    }
    #[teams_distribute_parallel_for]
    for result in sums.iter_mut() {
        *result = sum(a.view());
    }
}

#[test]
fn beyond_a_limit_a_kernel_panics_with_advice() {
    let mut sums = [0];
    assert_eq!(largest_sum(numbered(vec![2; 5]).view()), 376);
    sum_recursively(numbered(vec![2; 2]).view(), &mut sums);
    assert_eq!(sums, [10]);
    if is_compiled() {
        let place = format!("dynamic_axes.rs:{}:", line_of(include_str!("dynamic_axes.rs"), "locked"));
        let held = panic_of(|| largest_sum(numbered(vec![2; 6]).view()));
        assert_mentions(held, &["where it meets other threads", "into_dimensionality", &place]);
        let recursive = panic_of(|| sum_recursively(numbered(vec![2; 6]).view(), &mut sums));
        assert_mentions(recursive, &["a recursive or indirect call", "dynamic_axes.rs"]);
        let long = panic_of(|| largest_sum(numbered(vec![1; 18]).view()));
        assert_mentions(long, &["no room", "dynamic_axes.rs"]);
    }
}
