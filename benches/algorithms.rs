//! Iterators, scans and sorts: on a GPU beside `benches/peers/algorithms_peer.cu`, and on the host device beside rayon.

mod common;

use common::{Table, median_of, random, seconds};
use omp::{Device, DeviceKind, prelude::*, set_default_device};
use rayon::prelude::*;
use std::{hint::black_box, process::ExitCode};

type Pair = (u32, u32);

/// The peer's random stream `seed`.
fn numbers(seed: u64, len: usize) -> Vec<u32> {
    (0..len)
        .into_par_iter()
        .map(|index| ((random(seed, index) + 1.0) / 2.0 * 2_f64.powi(32)) as u32)
        .collect()
}

fn product((x, y): (&u32, &u32)) -> u64 {
    u64::from(x >> 16) * u64::from(y >> 16)
}

fn distance(x: &u32) -> u32 {
    x.abs_diff(1 << 31)
}

fn is_even(x: &u32) -> bool {
    x.is_multiple_of(2)
}

/// rayon has no scan, so this is the usual one of two passes.
fn rayon_scan(data: &mut [u32]) {
    let size = data.len().div_ceil(8 * rayon::current_num_threads());
    let mut sums: Vec<u32> =
        data.par_chunks(size).map(|run| run.iter().fold(0, |a: u32, &b| a.wrapping_add(b))).collect();
    sums.iter_mut().fold(0, |before: u32, sum| before.wrapping_add(std::mem::replace(sum, before)));
    data.par_chunks_mut(size).zip(sums).for_each(|(run, mut sum)| {
        for x in run {
            sum = sum.wrapping_add(*x);
            *x = sum;
        }
    });
}

/// The rows of one size, on the default device.
struct Rows<'t> {
    table: &'t mut Table,
    /// What stands before and after each row's name.
    affixes: [&'static str; 2],
    samples: usize,
}

impl Rows<'_> {
    /// `ours` and `rayons` each give their seconds. Rayon is the rival only on the host, but always gives the right
    /// result.
    fn time(
        &mut self,
        name: &str,
        mut ours: impl FnMut() -> f64,
        mut rayons: impl FnMut() -> f64,
    ) -> Option<String> {
        let name = self.affixes.join(name);
        self.table.wants(&name).then_some(())?;
        if Device::current().kind() == DeviceKind::Host {
            self.table.row(&format!("rayon_{name}"), 1e6 * median_of(2, self.samples, &mut rayons), "us");
        } else {
            rayons();
        }
        self.table.row(&name, 1e6 * median_of(2, self.samples, &mut ours), "us");
        Some(name)
    }

    /// A row that makes a result, which replaces the one before it.
    fn result<A, B>(
        &mut self,
        name: &str,
        ours: impl Fn() -> A,
        rayons: impl Fn() -> B,
        is_same: fn(A, B) -> bool,
    ) {
        let (mut got, mut want) = (None, None);
        let timed = self.time(
            name,
            || seconds(|| got = Some(black_box(ours()))),
            || seconds(|| want = Some(black_box(rayons()))),
        );
        timed.inspect(|name| self.table.verify(name, got.zip(want).is_some_and(|(a, b)| is_same(a, b))));
    }

    /// A row that works in place, on a new copy of `input` each time.
    fn in_place<T: Copy + PartialEq + Send + Sync>(
        &mut self,
        name: &str,
        input: &Mapped<Vec<T>>,
        ours: impl Fn(&mut Mapped<Vec<T>>),
        rayons: impl Fn(&mut [T]),
    ) {
        if !self.table.wants(&self.affixes.join(name)) {
            return;
        }
        let (mut got, mut want) = (input.clone(), input.to_vec());
        let timed = self.time(
            name,
            || {
                got.copy_from(input);
                seconds(|| ours(&mut got))
            },
            || {
                want.copy_from_slice(input);
                seconds(|| rayons(&mut want))
            },
        );
        timed.inspect(|name| self.table.verify(name, got[..] == want[..]));
    }

    fn all(&mut self, len: usize, merged: usize) {
        let names =
            ["zip_map_sum", "min_by_key", "scan", "filter", "sort_integers", "sort_pairs", "sort_by_closure"];
        if !names.iter().any(|name| self.table.wants(&self.affixes.join(name))) {
            return;
        }
        let [x, y] = &[1, 2].map(|seed| Mapped::new(numbers(seed, len)));
        let (xs, ys) = (&x[..], &y[..]);
        let pairs = |len| {
            Mapped::<Vec<Pair>>::new(xs.par_iter().copied().zip(ys.par_iter().copied()).take(len).collect())
        };
        self.result(
            names[0],
            || x.target_iter().zip(y).map(product).sum::<u64>(),
            || xs.par_iter().zip(ys).map(product).sum::<u64>(),
            |a, b| a == b,
        );
        self.result(
            names[1],
            || x.target_iter().copied().min_by_key(distance),
            || xs.par_iter().copied().min_by_key(distance),
            |a, b| a == b,
        );
        self.in_place(names[2], x, |data| omp::scan::inclusive(data, u32::wrapping_add), rayon_scan);
        self.result(
            names[3],
            || x.target_iter().copied().filter(is_even).collect::<Mapped<Vec<_>>>(),
            || xs.par_iter().copied().filter(is_even).collect::<Vec<_>>(),
            |a, b| a[..] == b[..],
        );
        self.in_place(names[4], x, |data| data.target_sort_unstable(), |data| data.par_sort_unstable());
        self.in_place(
            names[5],
            &pairs(len),
            |data| data.target_sort_by_key(|pair| pair.0),
            |data| data.par_sort_by_key(|pair| pair.0),
        );
        self.in_place(
            names[6],
            &pairs(merged),
            |data| data.target_sort_by(|a, b| a.0.cmp(&b.0)),
            |data| data.par_sort_by(|a, b| a.0.cmp(&b.0)),
        );
    }
}

fn main() -> ExitCode {
    let (mut table, device) = (Table::new(), Device::current());
    println!("# {device}: {}", device.properties().model);
    if matches!(device.kind(), DeviceKind::Cuda | DeviceKind::Hip) {
        Rows { table: &mut table, affixes: ["", "_large"], samples: 11 }.all(1 << 27, 1 << 24);
        Rows { table: &mut table, affixes: ["", "_small"], samples: 301 }.all(100_000, 100_000);
    }
    set_default_device(Device::host());
    Rows { table: &mut table, affixes: ["host_", ""], samples: 11 }.all(1 << 24, 1 << 24);
    table.finish()
}
