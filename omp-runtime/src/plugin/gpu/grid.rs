//! Picks a launch's shape from its trip count and the kernel's occupancy.

use crate::plugin::{Fault, Grid, Properties, Request, Work, teams_for};
use omp_abi::image::{self, Workers};

/// Threads a team, unless the region asks or has too little work.
const USUAL_THREADS: u32 = 256;

/// What a multiprocessor typically runs at once, and the smallest teams of which it can run that many threads.
const THREADS_PER_PROCESSOR: u32 = 2048;
const FEWEST_THREADS: usize = 64;

/// The most data that an iteration of `teams_distribute` should have for each thread. With more, the teams on a
/// multiprocessor push one another's data out of its cache between two regions.
const MAX_THREAD_BYTES: usize = 192;

/// Plans one kernel's launches.
pub(in crate::plugin) struct Planner {
    image: &'static image::Kernel<'static>,
    /// The largest team that its registers and launch bounds allow.
    max_threads: u32,
    /// The last team size asked about, and how many such teams the device runs at once.
    resident: Option<(u32, u32)>,
}

impl Planner {
    pub(in crate::plugin) fn new(image: &'static image::Kernel<'static>, max_threads: u32) -> Planner {
        Planner { image, max_threads, resident: None }
    }

    /// `occupancy` says how many teams of a size one multiprocessor runs at once.
    pub(in crate::plugin) fn plan(
        &mut self,
        device: &Properties,
        request: Request,
        occupancy: impl FnOnce(u32) -> Result<u32, Fault>,
    ) -> Result<Grid, Fault> {
        let image = self.image;
        let usual_threads = match request.work {
            _ if image.workers == Workers::Unused => 1,
            // A short loop is spread over the multiprocessors, in whole warps.
            Work::Loop(trips) if request.teams.is_none() => {
                let warp = device.warp_size;
                warp * teams_for(trips, device.processors * warp, USUAL_THREADS / warp)
            }
            // Every warp pays for the main thread's code, by waiting for it or by running it, so teams are small.
            Work::Distribute(trips) if request.teams.is_none() && image.max_threads.is_none() => {
                let to_fill = (device.processors * THREADS_PER_PROCESSOR) as usize / trips.max(1);
                let for_data = if image.workers == Workers::Wait {
                    0
                } else {
                    request.bytes / trips.max(1) / MAX_THREAD_BYTES
                };
                to_fill.max(for_data).next_power_of_two().clamp(FEWEST_THREADS, USUAL_THREADS as usize) as u32
            }
            _ => image.max_threads.unwrap_or(USUAL_THREADS),
        };
        let threads = request.threads.unwrap_or(usual_threads).min(self.max_threads);
        let resident = || match self.resident {
            Some((known, teams)) if known == threads => Ok(teams),
            _ => occupancy(threads)
                .map(|each| self.resident.insert((threads, each.max(1) * device.processors)).1),
        };
        let teams = match (request.teams, request.work) {
            (Some(teams), _) => teams,
            (None, Work::Single) => 1,
            (None, Work::Block) => resident()?,
            (None, Work::Loop(trips)) => {
                // A batch for each thread, once that leaves enough teams to fill the device.
                let is_long = trips >= (image.batch * threads * device.processors * 8) as usize;
                teams_for(trips, if is_long { threads * image.batch } else { threads }, device.max_teams)
            }
            (None, Work::ResidentLoop(trips)) => teams_for(trips, threads, resident()?),
            // Scratch memory is paid for by the team, whether it is running or not.
            (None, Work::Distribute(trips)) if image.team_scratch_bytes != 0 => {
                teams_for(trips, 1, resident()?)
            }
            (None, Work::Distribute(trips)) => teams_for(trips, 1, device.max_teams),
        };
        Ok(Grid { teams, threads })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plugin::{Plugin, gpu::images::tests::IMAGE, sim::Sim};

    #[test]
    fn a_distribute_loops_teams_are_small_unless_there_are_few_or_each_has_much_data() {
        let device = Properties { processors: 132, ..Sim::new(0, Default::default()).properties().clone() };
        let threads = |workers, trips, each: usize| {
            let image = Box::leak(Box::new(image::Kernel { workers, ..IMAGE }));
            let request =
                Request { work: Work::Distribute(trips), teams: None, threads: None, bytes: trips * each };
            Planner::new(image, 1024).plan(&device, request, |_| Ok(1)).unwrap().threads
        };
        assert_eq!(
            [8 << 10, 16 << 10, 1 << 20].map(|each| threads(Workers::RunAlong, 30_000, each)),
            [64, 128, 256]
        );
        assert_eq!(
            [
                threads(Workers::Wait, 30_000, 1 << 20),
                threads(Workers::Wait, 100, 0),
                threads(Workers::RunAlong, 0, 0)
            ],
            [64, 256, 256]
        );
        assert_eq!(threads(Workers::Unused, 100, 1 << 20), 1);
    }
}
