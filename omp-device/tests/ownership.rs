//! The ownership check, against brute force.

use omp_device::ownership::{
    Lent, Whole,
    affine::{Affine, Guess, Single},
    fields::Portion,
    footprint::{Dimension, Footprint, Intent, Linear, Subscript},
    owned::{Hint, Owned},
};
use std::{
    collections::{BTreeMap, BTreeSet},
    panic::{AssertUnwindSafe, catch_unwind},
};

/// Two parallel loops and an inner one.
const D: usize = 3;
const LEN: usize = 1000;

/// A base and a stride for each loop.
type Terms = [i64; D + 1];

fn linear(terms: Terms) -> Linear<D> {
    (0..D).fold(Linear::constant(terms[D]), |sum, d| {
        if terms[d] == 0 { sum } else { sum + Linear::coordinate(d).times(terms[d]) }
    })
}

fn value(terms: Terms, point: [i64; D]) -> i64 {
    terms[D] + (0..D).map(|d| terms[d] * point[d]).sum::<i64>()
}

#[derive(Debug)]
struct Case<const S: usize> {
    trips: [usize; 2],
    /// The inner loop's start, end and step.
    inner: (Terms, Terms, i64),
    /// Each subscript's first element, width and intent.
    subscripts: [(Terms, i64, Intent); S],
}

impl<const S: usize> Case<S> {
    fn random(random: &mut fastrand::Rng) -> Self {
        let mut among = |choices: &[i64]| choices[random.usize(..choices.len())];
        let trips = [among(&[0, 1, 2, 3, 4, 5]), among(&[1, 1, 2, 3, 4])].map(|trips| trips as usize);
        let start = [among(&[0, 0, 0, 1, 2]), 0, 0, among(&[0, 1])];
        let inner = (
            start,
            [among(&[start[0], start[0], 0, 1]), 0, 0, start[D] + among(&[0, 1, 2, 3])],
            among(&[1, 1, 2]),
        );
        let mut strides = [0; D];
        let subscripts = std::array::from_fn(|s| {
            if s == 0 || among(&[0, 0, 1]) == 1 {
                strides = [(); D].map(|()| among(&[0, 1, 1, -1, 2, 3, 4, -5, 6, 8, 12, 20, -24]));
            }
            let intent = if s == 0 {
                Intent::Overwrite
            } else {
                [Intent::Read, Intent::Write][among(&[0, 1]) as usize]
            };
            (
                [strides[0], strides[1], strides[2], 500 + among(&[0, 0, 1, 2, 3, -7, 40])],
                among(&[1, 1, 1, 2, 3]),
                intent,
            )
        });
        Case { trips, inner, subscripts }
    }

    fn footprint(&self) -> Footprint<D, S> {
        let inner = Dimension::inner(linear(self.inner.0), linear(self.inner.1), self.inner.2);
        let subscripts = self.subscripts.map(|(first, width, intent)| match width {
            1 => Subscript::element(linear(first), intent),
            _ => Subscript::range(linear(first), linear(first) + Linear::constant(width), intent),
        });
        Footprint::new(2, [Dimension::axis(self.trips[0]), Dimension::axis(self.trips[1]), inner], subscripts)
    }

    /// The points at which a subscript is evaluated. One that ignores the inner loop may stand outside it.
    fn points(&self, terms: Terms) -> Vec<[i64; D]> {
        let iterations =
            (0..self.trips[0] as i64).flat_map(|i| (0..self.trips[1] as i64).map(move |j| [i, j, 0]));
        let inner = |point: [i64; D]| {
            if terms[2] == 0 { 0..1 } else { value(self.inner.0, point)..value(self.inner.1, point) }
        };
        iterations
            .flat_map(|point| {
                inner(point).step_by(self.inner.2 as usize).map(move |k| [point[0], point[1], k])
            })
            .collect()
    }

    /// For each element, the iterations that the first `count` subscripts let write it.
    fn writers(&self, count: usize) -> BTreeMap<i64, BTreeSet<[i64; 2]>> {
        let mut writers = BTreeMap::<_, BTreeSet<_>>::new();
        for &(terms, width, _) in
            self.subscripts[..count].iter().filter(|subscript| subscript.2 != Intent::Read)
        {
            for point in self.points(terms) {
                (0..width).for_each(|n| {
                    _ = writers.entry(value(terms, point) + n).or_default().insert([point[0], point[1]])
                });
            }
        }
        writers
    }
}

fn accepts_only_disjoint_writes<const S: usize>() {
    let mut random = fastrand::Rng::with_seed(S as u64);
    let (mut disjoint, mut accepted, mut covering) = (0, 0, 0);
    for _ in 0..10_000 {
        let case = Case::<S>::random(&mut random);
        let (footprint, is_disjoint) =
            (case.footprint(), case.writers(S).values().all(|writers| writers.len() == 1));
        let is_accepted = footprint.prove().is_ok();
        assert!(is_disjoint || !is_accepted, "{case:?}");
        (disjoint, accepted) = (disjoint + usize::from(is_disjoint), accepted + usize::from(is_accepted));

        let assigned = Vec::from_iter(case.writers(1).into_keys().map(|element| element as usize));
        let (first, last) = (*assigned.first().unwrap_or(&500), *assigned.last().unwrap_or(&500));
        for elements in [first..last + 1, first - 1..last + 1, first..last + 2]
            .into_iter()
            .filter(|all| footprint.overwrites(all.clone()))
        {
            assert!(elements.eq(assigned.iter().copied()), "{case:?}");
            covering += 1;
        }
    }
    // The check may refuse more than it must, as it widens triangular loops. It must not be vacuous.
    assert!(
        disjoint > 3000 && accepted * 100 > disjoint * 93 && covering > 500,
        "{disjoint} {accepted} {covering}"
    );
}

#[test]
fn one_subscript_is_accepted_only_if_disjoint() {
    accepts_only_disjoint_writes::<1>();
}

#[test]
fn three_subscripts_are_accepted_only_if_disjoint() {
    accepts_only_disjoint_writes::<3>();
}

#[test]
fn plain_rows_are_accepted_exactly_when_disjoint() {
    for (rows, columns, down, across) in
        (0..5 * 5 * 13 * 13).map(|n: i64| (n % 5, n / 5 % 5, n / 25 % 13 - 6, n / 325 - 6))
    {
        let index = Linear::coordinate(0).times(down) + Linear::coordinate(1).times(across);
        let axes = [rows, columns].map(|trips| Dimension::axis(trips as usize));
        let elements =
            BTreeSet::from_iter((0..rows * columns).map(|at| at / columns * down + at % columns * across));
        let proof = Footprint::new(2, axes, [Subscript::element(index, Intent::Write)]).prove();
        assert_eq!(
            proof.is_ok(),
            elements.len() as i64 == rows * columns,
            "{rows} x {columns} by {down} and {across}"
        );
    }
}

#[test]
fn strides_that_wrap_are_refused() {
    for (stride, trips) in [(i64::MIN, 3), (1 << 62, 5), (1 << 40, 1 << 30)] {
        let index = Subscript::element(Linear::coordinate(0).times(stride), Intent::Write);
        assert!(Footprint::new(1, [Dimension::axis(trips)], [index]).prove().is_err());
    }
}

/// Whatever the hints checked, an element that one iteration gets to write, no other gets at all.
#[test]
fn the_proxy_never_lets_two_iterations_meet() {
    std::panic::set_hook(Box::new(|info| {
        if !info.payload_as_str().is_some_and(|message| message.starts_with("this iteration")) {
            eprintln!("{info}");
        }
    }));
    let (mut random, mut data) = (fastrand::Rng::with_seed(7), [0_u8; LEN]);
    // SAFETY: the data is this test's, and the iterations run one after another.
    let lent = unsafe { Lent::new(data.as_mut_ptr(), LEN, Whole) };
    for _ in 0..600 {
        let case = Case::<2>::random(&mut random);
        let footprint = case.footprint();
        let Ok(proof) = footprint.prove() else { continue };
        let (mut writers, mut users) = (BTreeSet::new(), BTreeMap::<usize, BTreeSet<[usize; 2]>>::new());
        for (s, &(terms, _, intent)) in case.subscripts.iter().enumerate() {
            for point in case.points(terms) {
                let at = [point[0] as usize, point[1] as usize];
                // SAFETY: the proof is this footprint's, and one iteration exists at a time.
                let mut owned =
                    unsafe { Owned::new(&lent, "c", Affine::new(&footprint, proof, Single, at), false) };
                let element = value(terms, point) as usize;
                if intent != Intent::Read {
                    owned[Hint(Guess::Is(s, point), Portion::Element, element)] = 1;
                    owned[Hint(Guess::None, Portion::Element, element)] += 1;
                    writers.insert(element);
                    users.entry(element).or_default().insert(at);
                }
                let (element, is_write) = (element + random.usize(..2), random.bool());
                let (s, point) = (random.usize(..2), [9, 9, point[2] + random.i64(-1..=1)]);
                let guess = [Guess::None, Guess::Is(s, point), Guess::Near(s, point)][random.usize(..3)];
                let index = Hint(guess, Portion::UnwrittenField, element);
                if catch_unwind(AssertUnwindSafe(|| {
                    if is_write { owned[index] = 1 } else { _ = std::hint::black_box(owned[index]) }
                }))
                .is_ok()
                {
                    writers.extend(is_write.then_some(element));
                    users.entry(element).or_default().insert(at);
                }
            }
        }
        assert!(writers.iter().all(|element| users[element].len() == 1), "{case:?}");
    }
}
