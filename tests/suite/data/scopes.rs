//! `target_data`, and regions of several kernels.

use crate::{
    data::mapped::{moving, raise, total},
    support::{assert_mentions, panic_of},
};
use omp::{Device, prelude::*};

#[test]
#[offload]
fn data_crosses_once_and_the_host_still_sees_it() {
    let (a, mut b, mut c) = (vec![1; 50], vec![2; 50], [0; 50]);
    let view = &mut b[..];
    moving(101, 101, || {
        #[target_data(map(to: a), map(tofrom: view), map(from: c))]
        for round in 0..3 {
            #[target_teams_distribute_parallel_for]
            for i in 0..50 {
                c[i] = a[i] + view[i];
            }
            raise(view, total(&a[10..13]));
            if round == 1 {
                view[0] += 100;
            }
        }
    });
    assert_eq!((&b[..2], &c[..2]), (&[111, 11][..], &[109, 9][..]));
}

#[test]
#[offload]
fn a_mistaken_direction_changes_no_result() {
    let (mut a, mut b) = (vec![1; 4], vec![2; 4]);
    #[target_data(map(to: a), map(from: b))]
    {
        raise(&mut a, 1);
        raise(&mut b, 1);
    }
    assert_eq!((a, b), (vec![2; 4], vec![3; 4]));
}

#[test]
#[offload]
fn swapping_in_a_scope_works() {
    let (mut u, mut next) = (vec![1; 6], vec![0; 6]);
    moving(12, 12, || {
        #[target_data(map(tofrom: u, next))]
        for _ in 0..3 {
            #[target_teams_distribute_parallel_for]
            for i in 0..6 {
                next[i] = 2 * u[i];
            }
            std::mem::swap(&mut u, &mut next);
        }
    });
    assert_eq!((&u, &next), (&vec![8; 6], &vec![4; 6]));

    let (mut u, mut next) = (Mapped::new(u), Mapped::new(next));
    let (mut first, mut second) = (&mut u, &mut next);
    #[target_data(map(tofrom: first, second))]
    {
        std::mem::swap(&mut first, &mut second);
    }
    assert_eq!((first[0], second[0]), (4, 8));
}

#[target]
fn double_repeatedly(u: &mut [i32], next: &mut [i32], offsets: &[i32], rounds: usize) -> i32 {
    let (mut u, mut next) = (u, next);
    let mut scratch = vec![0; u.len()];
    let mut sum = 0;
    for round in 0..rounds {
        #[teams_distribute_parallel_for]
        for i in 0..u.len() {
            scratch[i] = 2 * u[i];
        }
        #[teams_distribute_parallel_for(reduction(+: sum))]
        for i in 0..u.len() {
            next[i] = scratch[i] + offsets[i];
            sum += next[i];
        }
        std::mem::swap(&mut u, &mut next);
        if u[0] > 20 {
            return -(round as i32);
        }
    }
    sum
}

#[test]
fn data_stays_mapped_between_a_regions_kernels() {
    let (mut u, mut next) = ([1; 10], [0; 10]);
    assert_eq!(moving(30, 31, || double_repeatedly(&mut u, &mut next, &[1; 10], 3)), 250);
    assert_eq!((u, next), ([7; 10], [15; 10]));
    assert_eq!(double_repeatedly(&mut u, &mut next, &[1; 10], 9), -1);
    assert_eq!((u, next), ([31; 10], [15; 10]));
}

#[test]
#[offload]
fn nested_scopes_count_references_on_present_data() {
    let device = Device::new_sim();
    omp::set_default_device(device);
    let (a, mut b) = (vec![1; 100], Mapped::new(vec![1; 8]));
    let counts = || {
        Vec::from_iter(
            device
                .mappings()
                .iter()
                .map(|row| (row.name, row.bytes, row.references))
                .filter(|row| row.1 > 100),
        )
    };
    let ((), counters) = omp::count(|| {
        #[target_data(map(to: a[10..90]))]
        {
            let part = &a[20..30];
            assert_eq!(counts(), [("a[10..90]", 320, 1)]);
            #[target_data(map(to: part), map(tofrom: b))]
            {
                assert_eq!(counts(), [("a[10..90]", 320, 2)]);
                assert!(device.mappings().iter().any(|row| (row.name, row.references) == ("b", 2)));
                #[target_teams_distribute_parallel_for]
                for i in 0..8 {
                    b[i] += part[i] + a[80 + i];
                }
            }
            assert_eq!(counts(), [("a[10..90]", 320, 1)]);
        }
    });
    assert_eq!((counters.bytes_to_device, b.into_inner()), (320, vec![3; 8]));
    assert_eq!((device.mappings(), device.simulator().unwrap().live_allocations()), (vec![], 0));
}

#[test]
#[offload]
fn data_outside_a_scopes_section_is_still_right() {
    let mut x = vec![1; 10];
    #[target_data(map(tofrom: x[2..6]))]
    {
        raise(&mut x.slice_mut(2..6), 1);
        raise(&mut x, 10);
        x[9] += x[3];
        assert_eq!(total(&x), 126);
    }
    assert_eq!(x, [11, 11, 12, 12, 12, 12, 11, 11, 11, 23]);
}

#[test]
#[offload]
fn every_way_out_of_a_scope_gives_the_data_back() {
    fn until(x: &mut [i32], limit: i32) -> Option<()> {
        #[target_data(map(tofrom: x))]
        loop {
            raise(x, 1);
            assert!(limit != 0, "left by a panic");
            (total(x) < limit).then_some(())?;
        }
    }
    let mut x = [0; 2];
    assert_eq!((until(&mut x, 6), x), (None, [3; 2]));
    assert_mentions(panic_of(|| until(&mut x, 0)), &["left by a panic"]);
    assert_eq!(x, [4; 2]);
}

#[derive(Map)]
struct Field {
    values: Vec<i32>,
    step: i32,
}

impl Field {
    fn advance(&mut self) {
        self.values.iter_mut().for_each(|v| *v += self.step);
        self.step += 1;
    }
}

#[test]
#[offload]
fn a_struct_stays_mapped_whole_or_field_by_field() {
    let mut field = Field { values: vec![0; 20], step: 1 };
    moving(20, 20, || {
        #[target_data(map(tofrom: field))]
        for _ in 0..3 {
            #[target]
            {
                field.advance();
            }
        }
    });
    moving(20, 20, || {
        #[target_data(map(tofrom: field))]
        for _ in 0..3 {
            #[target_teams_distribute_parallel_for]
            for i in 0..20 {
                field.values[i] += field.step;
            }
            field.step *= 2;
        }
    });
    assert_eq!((field.values, field.step), (vec![6 + 28; 20], 32));
}

#[test]
#[offload]
fn a_pointee_is_mapped_and_then_its_struct() {
    let field = Field { values: vec![2; 20], step: 3 };
    let (values, address) = (&field.values, field.values.as_ptr());
    let sum = moving(20, 0, || {
        #[target_data(map(to: values))]
        {
            #[target]
            {
                let field = &field;
                field.values.iter().sum::<i32>() + field.step
            }
        }
    });
    assert_eq!((sum, field.values.as_ptr()), (43, address));
}
