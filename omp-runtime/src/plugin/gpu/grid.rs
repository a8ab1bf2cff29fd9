//! Picks a launch's shape and the kernel's variant, from the trip count and the kernel's occupancy.

use crate::plugin::{Fault, Grid, Properties, Request, Work, teams_for};
use omp_abi::{
    THREADS_PER_PROCESSOR, Trips,
    image::{self, Variant, Workers},
};

type Image = &'static image::Kernel<'static>;

/// Threads a team, unless the region asks or has too little work.
const USUAL_THREADS: u32 = 256;

/// The smallest teams of which a multiprocessor can run [`THREADS_PER_PROCESSOR`] threads.
const FEWEST_THREADS: usize = 64;

/// The most data that an iteration of `teams_distribute` should have for each thread. With more, the teams on a
/// multiprocessor push one another's data out of its cache between two regions.
const MAX_THREAD_BYTES: usize = 192;

/// The data that an iteration of `teams_distribute` should have for each thread of a packed team. With more threads a
/// short `parallel_for` leaves most of them idle; with fewer, their loads are too short for the memory.
const PACKED_THREAD_BYTES: usize = 64;
const FEWEST_USEFUL_THREADS: usize = 8;

/// How many iterations each thread takes, up to `longest`. With one iteration a thread, the loop would give each
/// multiprocessor `teams` teams.
///
/// Batches mean fewer teams, and enough must be left to fill the device. Longer teams also end further apart, so a
/// longer batch needs more of them.
fn batch_for(longest: u32, teams: usize) -> u32 {
    let wanted = match teams {
        ..32 => 1,
        32..256 => 4,
        _ => 1 << (teams / 32).ilog2().min(longest.ilog2()),
    };
    wanted.min(longest)
}

/// How many teams share a thread block.
pub(super) fn teams_a_block(variant: Variant, grid: Grid) -> u32 {
    match variant {
        Variant::Packed => (Variant::PACKED_THREADS / grid.threads).min(1 << grid.teams.trailing_zeros()),
        _ => 1,
    }
}

/// How many teams cover a loop when each thread takes a jammed block of this shape. `None` if the loop is smaller than
/// one team's patch, or if the patches would overlap much at its edges.
fn patches(trips: Trips, shape: [u8; 2]) -> Option<usize> {
    let team = Trips::jammed_team(trips.rows.is_some());
    let sides = [trips.rows.unwrap_or(1), trips.columns];
    let mut patches = trips.total.checked_div(sides[0].checked_mul(sides[1])?)?;
    for axis in 0..2 {
        let extent = team[axis] * usize::from(shape[axis]);
        (sides[axis] >= extent).then_some(())?;
        patches *= sides[axis].div_ceil(extent);
    }
    let members = Variant::JAMMED_THREADS as usize * usize::from(shape[0] * shape[1]);
    (patches / 3 * 2 <= trips.total / members).then_some(patches)
}

/// Plans one kernel's launches.
pub(in crate::plugin) struct Planner {
    /// Its variants, the plain one first.
    images: Vec<Image>,
    /// The largest team that its registers and launch bounds allow.
    max_threads: u32,
    /// The last team size asked about, and how many such teams the device runs at once.
    resident: Option<(u32, u32)>,
}

impl Planner {
    pub(in crate::plugin) fn new(images: Vec<Image>, max_threads: u32) -> Planner {
        Planner { images, max_threads, resident: None }
    }

    /// The variant with the largest blocks that keeps so many multiprocessors busy, and its number of teams.
    fn jammed(&self, work: Work, processors: u32) -> Option<(Image, usize)> {
        let (Work::Loop(trips) | Work::ResidentLoop(trips)) = work else { return None };
        let fitting = self.images.iter().filter_map(|&image| match image.variant {
            Variant::Jammed(shape) => {
                // A small block has too little work in flight to hide its waits, so it takes more warps.
                let each = if shape[0] * shape[1] >= 8 { 1 } else { 4 };
                // Nearly all the multiprocessors will do.
                let fewest = each * (processors - processors / 16) as usize;
                Some((image, patches(trips, shape).filter(|&teams| teams >= fewest)?))
            }
            _ => None,
        });
        fitting.min_by_key(|&(_, teams)| teams)
    }

    fn packed(&self) -> Option<Image> {
        self.images.iter().copied().find(|image| image.variant == Variant::Packed)
    }

    /// The variant to launch on a grid that `plan` gave, or on fewer teams.
    pub(in crate::plugin) fn image_for(&self, device: &Properties, work: Work, grid: Grid) -> Image {
        let packed_sizes = Variant::FEWEST_PACKED_THREADS..=Variant::MOST_PACKED_THREADS;
        let special = match grid.threads {
            _ if self.images.len() == 1 => None,
            Variant::JAMMED_THREADS => {
                self.jammed(work, device.processors.min(grid.teams)).map(|(image, _)| image)
            }
            threads if packed_sizes.contains(&threads) && threads.is_power_of_two() && grid.teams > 1 => {
                self.packed()
            }
            _ => None,
        };
        special.unwrap_or(self.images[0])
    }

    /// A grid that only a variant other than the plain one suits, if the region leaves the choice to us.
    fn plan_variant(&self, device: &Properties, request: Request) -> Option<Grid> {
        let plain = self.images[0];
        (self.images.len() > 1 && request.teams.is_none() && request.threads.is_none()).then_some(())?;
        let Work::Distribute(trips) = request.work else {
            let (_, teams) = self.jammed(request.work, device.processors)?;
            return Some(Grid {
                teams: teams_for(teams, 1, device.max_teams),
                threads: Variant::JAMMED_THREADS,
            });
        };
        (self.packed().is_some() && plain.team_scratch_bytes == 0).then_some(())?;
        let to_fill = (device.processors * THREADS_PER_PROCESSOR) as usize / trips.max(1);
        let for_data = request.bytes / trips.max(1) / PACKED_THREAD_BYTES;
        let threads =
            to_fill.max(for_data).clamp(FEWEST_USEFUL_THREADS, USUAL_THREADS as usize).next_power_of_two()
                as u32;
        (threads <= device.warp_size).then(|| {
            // The first teams take the iterations that would not fill a block.
            let teams_a_block = Variant::PACKED_THREADS / threads;
            Grid { teams: teams_for(trips, 1, device.max_teams) / teams_a_block * teams_a_block, threads }
        })
    }

    /// `occupancy` says how many teams of a size one multiprocessor runs at once.
    pub(in crate::plugin) fn plan(
        &mut self,
        device: &Properties,
        request: Request,
        occupancy: impl FnOnce(u32) -> Result<u32, Fault>,
    ) -> Result<Grid, Fault> {
        if let Some(grid) = self.plan_variant(device, request) {
            return Ok(grid);
        }
        let image = self.images[0];
        let usual_threads = match request.work {
            _ if image.workers == Workers::Unused => 1,
            // A short loop is spread over the multiprocessors, in whole warps.
            Work::Loop(Trips { total: trips, .. }) if request.teams.is_none() => {
                // A team's registers are free only when its last warp ends. If they hold few teams, those should be
                // small.
                let most =
                    if self.max_threads <= 2 * USUAL_THREADS { USUAL_THREADS / 2 } else { USUAL_THREADS };
                let warp = device.warp_size;
                // A light body is done before many teams could have been started.
                let spread = if image.batch > 1 { 1 } else { device.processors };
                warp * teams_for(trips, spread * warp, most / warp)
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
            (None, Work::Loop(Trips { total: trips, .. })) => {
                let batch = batch_for(image.batch, trips / (threads * device.processors) as usize);
                teams_for(trips, threads * batch, device.max_teams)
            }
            (None, Work::ResidentLoop(trips)) => teams_for(trips.total, threads, resident()?),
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
    use crate::plugin::{Plugin, gpu::testing::IMAGE, sim::Sim};

    #[test]
    fn a_distribute_loops_teams_are_small_unless_there_are_few_or_each_has_much_data() {
        let device = Properties { processors: 132, ..Sim::new(0, Default::default()).properties().clone() };
        let threads = |workers, trips, each: usize| {
            let image = Box::leak(Box::new(image::Kernel { workers, ..IMAGE }));
            let request =
                Request { work: Work::Distribute(trips), teams: None, threads: None, bytes: trips * each };
            Planner::new(vec![image], 1024).plan(&device, request, |_| Ok(1)).unwrap().threads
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

    fn launch(variants: &[Variant], work: Work, teams: Option<u32>, threads: Option<u32>) -> (Variant, Grid) {
        let device = Properties { processors: 132, ..Sim::new(0, Default::default()).properties().clone() };
        let image =
            |&variant| &*Box::leak(Box::new(image::Kernel { variant, workers: Workers::RunAlong, ..IMAGE }));
        let mut planner = Planner::new([Variant::Plain].iter().chain(variants).map(image).collect(), 1024);
        let grid = planner.plan(&device, Request { work, teams, threads, bytes: 0 }, |_| Ok(1)).unwrap();
        (planner.image_for(&device, work, grid).variant, grid)
    }

    #[test]
    fn a_jammed_variant_needs_full_teams_and_a_loop_that_holds_a_patch() {
        let variants = [Variant::Jammed([8, 8]), Variant::Jammed([4, 4])];
        let variant = |[rows, columns]: [usize; 2], teams, threads| {
            let trips = Trips { total: rows * columns, rows: Some(rows), columns };
            launch(&variants, Work::Loop(trips), teams, threads).0
        };
        assert_eq!(variant([4096, 4096], None, None), variants[0]);
        assert_eq!(variant([64, 256], Some(1), None), variants[0]);
        for narrow in [[63, 1 << 20], [1 << 20, 255]] {
            assert_eq!(variant(narrow, None, None), variants[1]);
        }
        for small in [[31, 1 << 20], [1 << 20, 127], [64, 256], [0, 4096], [4096, 0]] {
            assert_eq!(variant(small, None, None), Variant::Plain);
        }
        assert_eq!(variant([4096, 4096], None, Some(128)), Variant::Plain);
    }

    #[test]
    fn packed_teams_are_a_power_of_two_within_a_warp_and_fill_their_blocks() {
        let packed =
            |trips, teams, threads| launch(&[Variant::Packed], Work::Distribute(trips), teams, threads);
        for (trips, teams, threads) in
            [(1_000_003, None, None), (999, None, Some(8)), (999, Some(12), Some(32))]
        {
            let (variant, grid) = packed(trips, teams, threads);
            assert_eq!(variant, Variant::Packed);
            assert_eq!(grid.teams % teams_a_block(variant, grid), 0, "{grid:?}");
            assert!(grid.threads * teams_a_block(variant, grid) <= Variant::PACKED_THREADS, "{grid:?}");
        }
        for threads in [None, Some(Variant::FEWEST_PACKED_THREADS / 2), Some(24), Some(64)] {
            assert_eq!(packed(100, None, threads).0, Variant::Plain);
        }
    }
}
