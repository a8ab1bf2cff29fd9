//! Sets of byte offsets.

use smallvec::SmallVec;
use std::ops::Range;

/// Runs of offsets.
pub(crate) type Runs = SmallVec<[Range<usize>; 2]>;

/// Sorted runs that are not empty and do not touch.
#[derive(Clone, Debug, Default)]
pub(crate) struct RangeSet(Runs);

pub(crate) fn overlap(a: &Range<usize>, b: &Range<usize>) -> Range<usize> {
    a.start.max(b.start)..a.end.min(b.end)
}

impl RangeSet {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The indices of the runs that overlap `range`.
    fn overlapping(&self, range: &Range<usize>) -> Range<usize> {
        let first = self.0.partition_point(|run| run.end <= range.start);
        first..first + self.0[first..].partition_point(|run| run.start < range.end)
    }

    pub(crate) fn covers(&self, range: &Range<usize>) -> bool {
        let run = self.0.get(self.0.partition_point(|run| run.end <= range.start));
        range.is_empty() || run.is_some_and(|run| run.start <= range.start && range.end <= run.end)
    }

    /// The parts of `range` that are in the set.
    pub(crate) fn within(&self, range: &Range<usize>) -> Runs {
        let runs = self.0[self.overlapping(range)].iter();
        runs.map(|run| overlap(run, range)).filter(|run| !run.is_empty()).collect()
    }

    /// The parts of `range` that are not.
    pub(crate) fn gaps(&self, range: &Range<usize>) -> Runs {
        let (mut gaps, mut start) = (Runs::new(), range.start);
        for run in self.within(range).into_iter().chain(std::iter::once(range.end..range.end)) {
            if start < run.start {
                gaps.push(start..run.start);
            }
            start = run.end;
        }
        gaps
    }

    pub(crate) fn insert(&mut self, mut range: Range<usize>) {
        if self.covers(&range) {
            return;
        }
        let touched = self.overlapping(&(range.start.saturating_sub(1)..range.end + 1));
        let at = touched.start;
        for run in self.0.drain(touched) {
            range = range.start.min(run.start)..range.end.max(run.end);
        }
        self.0.insert(at, range);
    }

    pub(crate) fn remove(&mut self, range: &Range<usize>) {
        let touched = self.overlapping(range);
        if range.is_empty() || touched.is_empty() {
            return;
        }
        let ends = [self.0[touched.start].start..range.start, range.end..self.0[touched.end - 1].end];
        let at = touched.start;
        self.0.drain(touched);
        self.0.insert_many(at, ends.into_iter().filter(|end| !end.is_empty()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_a_list_of_flags() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut set, mut flags) = (RangeSet::default(), [false; 40]);
        for _ in 0..20_000 {
            let start = random.usize(..=40);
            let range = start..random.usize(start..=40.min(start + 9));
            let offsets = |runs: Runs| runs.into_iter().flatten().collect::<Vec<_>>();
            assert_eq!(offsets(set.within(&range)), range.clone().filter(|&i| flags[i]).collect::<Vec<_>>());
            assert_eq!(offsets(set.gaps(&range)), range.clone().filter(|&i| !flags[i]).collect::<Vec<_>>());
            assert_eq!(set.covers(&range), flags[range.clone()].iter().all(|&flag| flag));
            let is_in = random.bool();
            flags[range.clone()].fill(is_in);
            if is_in {
                set.insert(range)
            } else {
                set.remove(&range)
            }
            assert!(set.0.iter().all(|run| !run.is_empty()) && set.0.is_sorted_by(|a, b| a.end < b.start));
        }
    }
}
