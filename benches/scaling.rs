//! How the cost of mapping grows with the number of entries and of attached pointers.
//!
//! The host device maps nothing, so without a GPU this runs on `sim`.

mod common;

use common::{Table, median};
use omp::{Device, DeviceKind, prelude::*};
use std::process::ExitCode;

const SAMPLES: usize = 9;

/// The median seconds of some work, and whether its result is right.
type Outcome = (f64, bool);

/// Makes `count` entries, finds each by its address while all are live, and removes them.
fn live_entries(count: usize) -> Outcome {
    let (device, mut is_right) = (Device::current(), true);
    let seconds = median(1, SAMPLES, || {
        let entries = Vec::from_iter((0..count).map(|n| Mapped::new(vec![n as u32; 4])));
        is_right &= entries.iter().all(|entry| device.is_present(&entry[1..3]))
            && first(&entries[count - 1][..]) == count as u32 - 1;
    });
    (seconds, is_right)
}

#[target]
fn first(x: &[u32]) -> u32 {
    x[0]
}

#[target]
fn raise<Row: Send + AsMut<[u32]>>(rows: &mut [Row]) {
    #[teams_distribute_parallel_for]
    for row in rows.iter_mut() {
        row.as_mut()[3] += 1;
    }
}

/// A region that attaches `count` views to one array.
fn attached_views(count: usize) -> Outcome {
    let mut array = Mapped::zeroed(4 * count);
    let mut rows = Vec::from_iter(array.chunks_mut(4));
    let seconds = median(1, SAMPLES, || raise(&mut rows));
    drop(rows);
    (seconds, array.iter().sum::<u32>() as usize == (1 + SAMPLES) * count)
}

/// A region that attaches `count` rows that each own their elements.
fn attached_vectors(count: usize) -> Outcome {
    let mut rows = vec![vec![0; 4]; count];
    let seconds = median(1, SAMPLES, || raise(&mut rows));
    (seconds, rows.iter().all(|row| row[3] as usize == 1 + SAMPLES))
}

fn main() -> ExitCode {
    let mut table = Table::new();
    if Device::current().kind() == DeviceKind::Host {
        omp::set_default_device("sim");
    }
    println!("# {} ({})", Device::current(), Device::current().properties().model);
    let works = [
        ("live_entries", live_entries as fn(usize) -> Outcome),
        ("attached_views", attached_views),
        ("attached_vectors", attached_vectors),
    ];
    for (name, work) in works {
        if !table.wants(name) {
            continue;
        }
        let [few, many] = [10_000, 100_000].map(|count| {
            let (seconds, is_right) = work(count);
            table.row(&format!("{name}_{count}"), seconds * 1e3, "ms");
            table.verify(name, is_right);
            seconds
        });
        println!("# {name}: ten times the work costs {:.1} times as much", many / few);
    }
    table.finish()
}
