//! Data with pointers in it.

mod arrays;
mod closures;
mod resident;

use crate::{
    data::mapped::moving,
    support::{assert_mentions, copied, panic_of},
};
use num_complex::Complex;
use omp::{Device, HostOnly, prelude::*};

/// Whether this file has left anything in the default device's table, under this name.
fn is_in_table(name: &str) -> bool {
    Device::current().mappings().iter().any(|row| row.name == name && row.site.file == file!())
}

#[test]
#[offload]
fn row_views_attach_to_one_allocation_in_one_copy() {
    let (values, counters) = omp::count(|| {
        let mut a = Mapped::new(vec![0; 640]);
        let mut rows: Vec<_> = a.chunks_mut(64).collect();
        #[target_teams_distribute]
        for (i, row) in rows.iter_mut().enumerate() {
            #[parallel_for]
            for j in 0..row.len() {
                row[j] += (64 * i + j) as i32;
            }
        }
        a.into_inner()
    });
    assert_eq!(values, Vec::from_iter(0..640));
    assert_eq!(
        (counters.bytes_to_device, counters.bytes_from_device),
        (copied::<i32>(640), copied::<i32>(640))
    );
    // The array, and the ten pointers.
    assert_eq!((counters.allocations, counters.copies_to_device), (copied::<u8>(2), copied::<u8>(2)));
}

#[target]
fn raise_rows(pieces: &mut [&mut [i32]], by: i32) {
    #[teams_distribute_parallel_for]
    for row in pieces.iter_mut() {
        row.iter_mut().for_each(|v| *v += by);
    }
}

#[test]
#[offload]
fn a_slice_two_pointers_deep_is_raised() {
    let (mut small, mut large) = ([1, 2], vec![5; 100_000]);
    raise_rows(&mut [&mut small[..], &mut [], &mut large], 3);
    assert_eq!((small, large), ([4, 5], vec![8; 100_000]));

    let mut boxed = Box::new(vec![vec![1; 3]; 500]);
    let ((), counters) = omp::count(|| {
        #[target]
        {
            boxed[499].iter_mut().for_each(|v| *v += 3);
        }
    });
    assert_eq!((&boxed[498..], counters.copies_to_device), (&[vec![1; 3], vec![4; 3]][..], copied::<u8>(1)));
    assert!(!is_in_table("pieces") && !is_in_table("boxed"));
}

#[derive(Clone, Debug, Map, PartialEq)]
enum Shape<'a, T> {
    Empty,
    Circle { radius: T, is_filled: bool },
    Polygon(Vec<Complex<f32>>, &'a str),
    Group(Option<Box<(T, char)>>),
}

impl Shape<'_, u16> {
    fn grow(&mut self) -> usize {
        match self {
            Shape::Empty => {}
            Shape::Circle { radius, is_filled } => (*radius, *is_filled) = (*radius + 1, true),
            Shape::Polygon(corners, name) => {
                corners.iter_mut().for_each(|corner| *corner *= 2.0);
                return name.bytes().filter(u8::is_ascii_uppercase).count();
            }
            Shape::Group(inner) => inner.iter_mut().for_each(|inner| inner.0 += inner.1 as u16),
        }
        1
    }
}

#[offload]
fn grow_all(seed: u16) {
    let name = format!("ABc{seed}");
    let mut shapes = [
        Shape::Empty,
        Shape::Circle { radius: seed, is_filled: false },
        Shape::Polygon(vec![Complex::new(1.0, seed.into()); seed.into()], &name),
        Shape::Group(Some(Box::new((seed, 'a')))),
        Shape::Group(None),
    ];
    let (mut expected, mut count) = (shapes.clone(), 0);
    #[target_teams_distribute_parallel_for(reduction(+: count))]
    for shape in &mut shapes {
        count += shape.grow();
    }
    assert_eq!((count, &shapes), (expected.iter_mut().map(Shape::grow).sum::<usize>(), &expected));
    assert!(!is_in_table("shapes"));
}

#[test]
fn enums_that_own_and_borrow_map_again_at_the_same_address() {
    (0..3).for_each(grow_all);
}

#[derive(Map)]
struct Csr<T> {
    row_starts: Vec<i32>,
    columns: Box<[i32]>,
    values: Vec<T>,
    products: HostOnly<std::cell::Cell<u32>>,
}

impl Csr<i32> {
    fn diagonal(n: i32) -> Self {
        Csr {
            row_starts: (0..=n).collect(),
            columns: (0..n).rev().collect(),
            values: vec![-1; n as usize],
            products: HostOnly::default(),
        }
    }

    fn row(&self, i: usize) -> impl Iterator<Item = (usize, i32)> {
        (self.row_starts[i] as usize..self.row_starts[i + 1] as usize)
            .map(|k| (self.columns[k] as usize, self.values[k]))
    }

    fn negate(&mut self) {
        self.values.iter_mut().for_each(|v| *v = -*v);
    }
}

#[target]
fn multiply(matrix: &Csr<i32>, x: &[i32], y: &mut [i32]) {
    matrix.products.set(matrix.products.get() + 1);
    #[teams_distribute_parallel_for]
    for (i, y) in y.iter_mut().enumerate() {
        *y = matrix.row(i).map(|(j, value)| value * x[j]).sum();
    }
}

#[test]
fn repeated_products_move_each_array_at_most_once_each_way() {
    let (x, products) = moving(31 + 30 + 30 + 30, 30, || {
        let (matrix, mut x, mut y) =
            (Mapped::new(Csr::diagonal(30)), Mapped::new(Vec::from_iter(0..30)), Mapped::zeroed(30));
        for _ in 0..25 {
            multiply(&matrix, &x, &mut y);
            std::mem::swap(&mut x, &mut y);
        }
        (x.into_inner(), matrix.products.get())
    });
    assert_eq!((x, products), (Vec::from_iter(-29..=0), 25));
}

#[test]
#[offload]
fn a_mapped_struct_stays_coherent_when_either_side_changes_it() {
    let (mut matrix, mut y) = (Mapped::new(Csr::diagonal(2)), [0; 3]);
    moving(0, 0, || {
        #[target]
        {
            matrix.negate();
        }
    });
    assert_eq!(matrix.values, [1, 1]);
    matrix.values.push(7);
    matrix.row_starts.push(3);
    matrix.columns = Box::new([1, 0, 0]);
    multiply(&matrix, &[2, 3], &mut y);
    assert_eq!(y, [3, 2, 14]);
}

#[test]
#[offload]
fn the_host_fetches_only_the_rows_that_it_indexes() {
    let mut rows = Mapped::new(vec![vec![1; 10]; 5]);
    #[target_teams_distribute_parallel_for]
    for row in rows.iter_mut() {
        row[0] = 2;
    }
    assert_eq!(moving(0, 10, || rows[3][..2].to_vec()), [2, 1]);
    moving(0, 10, || rows[1].push(5));
    let sum = moving(11, 0, || {
        #[target]
        {
            rows.iter().flatten().sum::<i32>()
        }
    });
    assert_eq!(sum, 60);
}

#[test]
#[offload]
fn a_kernel_that_changes_a_pointer_or_a_length_fails_by_name() {
    let mut rows = vec![vec![1, 2], vec![3, 4]];
    let message = panic_of(|| {
        #[target]
        {
            rows.swap(0, 1);
        }
    });
    assert_mentions(message, &["changed a pointer or a length in `rows`", "deep.rs"]);
    let message = panic_of(|| {
        #[target]
        {
            rows[0].pop();
        }
    });
    assert_mentions(message, &["changed a pointer or a length in `rows`"]);
    assert!(rows.iter().flatten().all(|v| (1..=4).contains(v)));

    let mut rest = &mut rows[1][..];
    let message = panic_of(|| {
        #[target]
        {
            rest = &mut [];
        }
    });
    assert_mentions(message, &["changed a pointer or a length in `rest`"]);
}

#[test]
#[offload]
fn a_skipped_field_cannot_be_used_in_a_kernel() {
    let matrix = Csr::diagonal(1);
    let message = panic_of(|| {
        #[target]
        {
            let matrix = &matrix;
            matrix.products.get()
        }
    });
    assert_mentions(message, &["`HostOnly`", "deep.rs"]);
}

#[derive(Map)]
struct Tree {
    value: u32,
    children: Vec<Tree>,
}

impl Tree {
    fn sum(&self) -> u32 {
        self.value + self.children.iter().map(Tree::sum).sum::<u32>()
    }
}

#[test]
#[offload]
fn recursive_types_map() {
    let tree = (1..=6).fold(Tree { value: 0, children: Vec::new() }, |child, value| Tree {
        value,
        children: vec![child, Tree { value, children: Vec::new() }],
    });
    let sum = #[target]
    {
        tree.sum()
    };
    assert_eq!(sum, 42);
}
