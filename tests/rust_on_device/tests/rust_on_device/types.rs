//! Random values of random types, which the build script writes. A kernel reads and changes all of each, as the host
//! does.

use crate::{Random, digest};
use omp::prelude::*;
use std::{cmp::Ordering, fmt::Debug, num::NonZeroU32, sync::Arc};

trait Sample: Debug + Send + Sync + Sized + 'static {
    fn random(random: &mut Random) -> Self;
    /// Depends on all that it holds and points to.
    fn digest(&self) -> u64;
    /// Changes all that a kernel may: everything but pointers, lengths and what is shared.
    fn change(&mut self);
}

#[target]
fn on_device<T: Sample>(values: &mut [T], digests: &mut [u64], more: impl Fn(usize) -> u64 + Sync) {
    #[teams_distribute_parallel_for]
    for (i, (value, digest)) in values.iter_mut().zip(digests.iter_mut()).enumerate() {
        *digest = value.digest() ^ more(i);
        value.change();
    }
}

fn compare<T: Sample>() {
    const COUNT: usize = 20;
    let sample = |seed| Vec::from_iter((0..COUNT as u64).map(|n| T::random(&mut Random(seed + n))));
    let (mut expected, mut plain, mut mapped) = (sample(0), sample(0), Mapped::new(sample(0)));
    let (others, mut digests) = (sample(100), [0; COUNT]);
    let more = |i: usize| others[i].digest();
    for round in 0..3 {
        let wanted: [_; COUNT] = std::array::from_fn(|i| expected[i].digest() ^ more(i));
        expected.iter_mut().for_each(T::change);
        on_device(&mut plain, &mut digests, more);
        assert_eq!((digests, format!("{plain:?}")), (wanted, format!("{expected:?}")));
        on_device(&mut mapped, &mut digests, more);
        assert_eq!(digests, wanted);
        for replaced in [&mut expected[round], &mut plain[round], &mut mapped[round]] {
            *replaced = T::random(&mut Random(1000 + round as u64));
        }
    }
    assert_eq!(format!("{mapped:?}"), format!("{expected:?}"));
}

/// A variant that holds it cannot exist, but still has a tag in debug information.
#[derive(Debug)]
enum Never {}

#[derive(Debug)]
#[repr(align(64))]
struct Aligned(u8);

fn several<T: Sample, C: FromIterator<T>>(random: &mut Random) -> C {
    (0..random.next() % 4).map(|_| T::random(random)).collect()
}

fn digest_all<T: Sample>(elements: &[T]) -> u64 {
    digest(elements.iter().map(T::digest).chain([elements.len() as u64]))
}

macro_rules! samples {
    ($([$($t:ident),*] $type:ty: |$random:pat_param| $new:expr, |$this:ident| $digest:expr, $change:expr;)*) => {$(
        impl<$($t: Sample),*> Sample for $type {
            fn random($random: &mut Random) -> Self {
                $new
            }
            #[allow(unused_variables)]
            fn digest(&self) -> u64 {
                let $this = self;
                $digest
            }
            #[allow(unused_variables)]
            fn change(&mut self) {
                let $this = self;
                $change
            }
        }
    )*};
}
samples! {
    [] u8: |r| r.next() as u8, |it| (*it).into(), *it = it.wrapping_add(101);
    [] u16: |r| r.next() as u16, |it| (*it).into(), *it = it.wrapping_mul(3) ^ 1;
    [] i64: |r| r.next() as i64, |it| *it as u64, *it = it.rotate_left(7);
    [] u128: |r| u128::from_le_bytes(r.bytes()), |it| (*it ^ *it >> 64) as u64, *it = it.rotate_left(9);
    [] bool: |r| r.unit() < 0.0, |it| (*it).into(), *it ^= true;
    [] char: |r| (r.next() as u8).into(), |it| (*it).into(), *it = (*it as u8).wrapping_add(1).into();
    [] NonZeroU32: |r| NonZeroU32::MIN | r.next() as u32, |it| it.get().into(), *it = it.saturating_add(2);
    [] Ordering: |r| (r.next() % 3).cmp(&1), |it| *it as u64, *it = it.reverse();
    [] (): |_| (), |it| 0, ();
    [] [u64; 0]: |_| [], |it| 0, ();
    [] Aligned: |r| Aligned(r.next() as u8), |it| u64::from(it.0) + (&raw const *it).addr() as u64 % 64, it.0.change();
    [] String: |r| several::<char, _>(r), |it| digest_all(it.as_bytes()), it.make_ascii_uppercase();
    [] &'static str: |r| String::random(r).leak(), |it| digest_all(it.as_bytes()), ();
    [T] Option<T>: |r| (!r.next().is_multiple_of(3)).then(|| T::random(r)), |it| digest_all(it.as_slice()), it.iter_mut().for_each(T::change);
    [T, E] Result<T, E>: |r| if bool::random(r) { Ok(T::random(r)) } else { Err(E::random(r)) },
        |it| it.as_ref().map_or_else(|error| !error.digest(), T::digest), it.as_mut().map_or_else(E::change, T::change);
    [T] Result<T, Never>: |r| Ok(T::random(r)), |it| it.iter().map(T::digest).sum(), it.iter_mut().for_each(T::change);
    [A, B] (A, B): |r| (A::random(r), B::random(r)), |it| digest([it.0.digest(), it.1.digest()]), { it.0.change(); it.1.change() };
    [T] [T; 2]: |r| [T::random(r), T::random(r)], |it| digest_all(it), it.iter_mut().for_each(T::change);
    [T] Box<T>: |r| T::random(r).into(), |it| T::digest(it), T::change(it);
    [T] Box<[T]>: |r| several(r), |it| digest_all(it), it.iter_mut().for_each(T::change);
    [T] Vec<T>: |r| several(r), |it| digest_all(it), it.iter_mut().for_each(T::change);
    [T] Mapped<Vec<T>>: |r| several(r), |it| digest_all(it), it.iter_mut().for_each(T::change);
    [T] &'static T: |r| Box::leak(Box::random(r)), |it| T::digest(it), ();
    [T] &'static [T]: |r| Vec::random(r).leak(), |it| digest_all(it), ();
    [T] &'static mut [T]: |r| Vec::random(r).leak(), |it| digest_all(it), it.iter_mut().for_each(T::change);
    [T] Arc<T>: |r| T::random(r).into(), |it| T::digest(it), ();
    [T] Arc<[T]>: |r| several(r), |it| digest_all(it), ();
}

macro_rules! define {
    (struct $name:ident { $($field:ident: $type:ty),* }) => {
        #[derive(Debug)]
        struct $name { $($field: $type),* }
        samples!([] $name: |_r| $name { $($field: Sample::random(_r)),* },
            |it| digest([$(it.$field.digest()),*]), { $(it.$field.change();)* };);
    };
    (packed $name:ident { $($field:ident: $type:ty),* }) => {
        #[derive(Clone, Copy, Debug)]
        #[repr(C, packed)]
        struct $name { $($field: $type),* }
        samples!([] $name: |_r| $name { $($field: Sample::random(_r)),* },
            |it| digest([$(Sample::digest(&{ it.$field })),*]),
            { $(let mut field = it.$field; field.change(); it.$field = field;)* };);
    };
    (enum $repr:ident $name:ident { $($variant:ident { $($field:ident: $type:ty),* } $(= $tag:expr)?,)* }) => {
        #[derive(Debug)]
        #[repr($repr)]
        enum $name { $($variant { $($field: $type),* } $(= $tag)?,)* }
        samples!([] $name: |r| {
                let makers: &[fn(&mut Random) -> Self] = &[$(|_r| Self::$variant { $($field: Sample::random(_r)),* }),*];
                makers[r.next() as usize % makers.len()](r)
            },
            |it| match it { $(Self::$variant { $($field),* } => digest([const { stringify!($variant).as_bytes()[1] as u64 } $(, $field.digest())*]),)* },
            match it { $(Self::$variant { $($field),* } => { $($field.change();)* })* };);
    };
}

#[allow(clippy::all, unused_parens)]
mod generated {
    use super::*;
    include!(concat!(env!("OUT_DIR"), "/types.rs"));
}

/// The variant that cannot exist is given the tag 0, which is also the `false` of the one that can.
#[test]
fn a_variant_that_cannot_exist_hides_no_other() {
    #[expect(dead_code)]
    enum Tricky {
        Absent(Never),
        Full(bool, Box<u8>),
        Empty,
        Bare,
    }
    let mut values = [false, true].map(|flag| Tricky::Full(flag, Box::new(7)));
    let ((), counters) = omp::count(|| {
        rust_on_device::for_each(&mut values, |value| {
            if let Tricky::Full(_, number) = value {
                **number += 1;
            }
        })
    });
    assert!(values.iter().all(|value| matches!(value, Tricky::Full(_, number) if **number == 8)));
    assert_eq!(counters.bytes_from_device, if counters.copies_from_device == 0 { 0 } else { 2 });
}

#[test]
#[offload]
fn other_crates_types_map_as_they_are() {
    use rand_xoshiro::{
        Xoshiro256PlusPlus,
        rand_core::{RngCore, SeedableRng},
    };
    use std::time::Duration;
    let matrix = nalgebra::DMatrix::from_fn(3, 4, |i, j| (10 * i + j) as u64);
    let turn = glam::Affine3A::from_scale(glam::Vec3::splat(2.0));
    let step = |(random, time): &mut (Xoshiro256PlusPlus, Duration)| {
        let far = turn.transform_point3a(glam::Vec3A::X).x as u64;
        *time += Duration::from_millis(matrix[(random.next_u32() as usize % 3, 2)] * far);
    };
    let mut expected = [1, 2, 3].map(|seed| (Xoshiro256PlusPlus::seed_from_u64(seed), Duration::ZERO));
    let (mut states, mut longest) = (Mapped::new(expected.clone()), Duration::ZERO);
    expected.iter_mut().for_each(step);
    #[target_teams_distribute_parallel_for(reduction(max: longest))]
    for state in &mut states {
        step(state);
        longest = longest.max(state.1);
    }
    assert_eq!(
        (states.into_inner(), Some(longest)),
        (expected.clone(), expected.iter().map(|it| it.1).max())
    );
}
