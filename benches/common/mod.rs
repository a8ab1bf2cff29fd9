//! How every benchmark times, checks and reports. The programs in `benches/peers` do the same.
//!
//! Arguments are parts of the names of the rows to run, and `--peers FILE`, the output of `benches/peers/run.sh`.

use std::{
    collections::BTreeMap,
    env, fs,
    process::{self, ExitCode},
    time::Instant,
};

/// The median seconds that `work` takes, which must have finished when it returns. It takes `samples` after
/// the warm-ups, or at least three if they have used up a second.
#[allow(dead_code, reason = "not every benchmark uses it")]
pub fn median(warm_ups: usize, samples: usize, mut work: impl FnMut()) -> f64 {
    median_of(warm_ups, samples, || seconds(&mut work))
}

/// As `median`, for work that times a part of itself.
pub fn median_of(warm_ups: usize, samples: usize, mut sample: impl FnMut() -> f64) -> f64 {
    (0..warm_ups).for_each(|_| _ = sample());
    let (mut times, mut spent) = (Vec::with_capacity(samples), 0.0);
    while times.len() < samples && (times.len() < 3 || spent < 1.0) {
        spent += *times.push_mut(sample());
    }
    times.sort_by(f64::total_cmp);
    (times[(times.len() - 1) / 2] + times[times.len() / 2]) / 2.0
}

pub fn seconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

/// Element `index` of the peers' random stream `seed`, uniform in [-1, 1).
#[allow(dead_code, reason = "not every benchmark uses it")]
#[inline]
pub fn random(seed: u64, index: usize) -> f64 {
    let mut z = (index as u64).wrapping_add((seed << 40) + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    z = (z ^ (z >> 32)).wrapping_mul(0xd6e8_feb8_6659_fd93);
    z = (z ^ (z >> 32)).wrapping_mul(0xd6e8_feb8_6659_fd93);
    (z as i64 >> 11) as f64 / (1_u64 << 52) as f64
}

/// Rows that are also held against another row of the CUDA peer, and that row's column heading.
const ALSO: [(&str, &str); 2] =
    [("map_to_pageable", "update_to_pinned"), ("map_from_pageable", "update_from_pinned")];

/// The rows of one run.
pub struct Table {
    filters: Vec<String>,
    rows: Vec<(String, f64, &'static str)>,
    /// Each rival's values, by the name of our row.
    rivals: BTreeMap<String, BTreeMap<String, Vec<f64>>>,
    wrong: usize,
}

impl Table {
    /// Reads the command line.
    pub fn new() -> Table {
        let mut table = Table { filters: Vec::new(), rows: Vec::new(), rivals: BTreeMap::new(), wrong: 0 };
        let mut arguments = env::args().skip(1);
        while let Some(argument) = arguments.next() {
            match argument.as_str() {
                // cargo adds it.
                "--bench" => {}
                "--peers" => {
                    let path = arguments.next().unwrap_or_else(|| refuse("--peers needs a file"));
                    let text =
                        fs::read_to_string(&path).unwrap_or_else(|error| refuse(&format!("{path}: {error}")));
                    table.read_peers(&text);
                }
                flag if flag.starts_with('-') => {
                    refuse(&format!("unknown option {flag}: there is only --peers FILE"))
                }
                filter => table.filters.push(filter.trim().to_lowercase()),
            }
        }
        table
    }

    fn read_peers(&mut self, text: &str) {
        let mut peer = "cuda";
        for line in text.lines() {
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                ["##", name] => peer = if name.starts_with("openmp") { "openmp" } else { "cuda" },
                ["#", "VERIFICATION", ..] => refuse(&format!("a peer's result was wrong: {line}")),
                [name, value, _unit] if let Ok(value) = value.parse::<f64>() => {
                    if !(value > 0.0 && value.is_finite()) {
                        refuse(&format!("a peer's figure is no measurement: {line}"));
                    }
                    self.enter(peer, name.trim_end_matches("_tuned"), value);
                    for (ours, _) in ALSO.iter().filter(|(_, theirs)| *theirs == name) {
                        self.enter("cuda_pinned", ours, value);
                    }
                }
                _ => {}
            }
        }
    }

    fn enter(&mut self, rival: &str, name: &str, value: f64) {
        self.rivals.entry(rival.into()).or_default().entry(name.into()).or_default().push(value);
    }

    /// Whether the command line asks for this row.
    pub fn wants(&self, name: &str) -> bool {
        self.filters.is_empty() || self.filters.iter().any(|filter| name.contains(filter))
    }

    /// Prints a row. A name such as `cublas_x` or `rayon_x` makes it a rival's value for our row `x`.
    pub fn row(&mut self, name: &str, value: f64, unit: &'static str) {
        println!("{name} {value:.3} {unit}");
        match name.split_once('_') {
            Some((rival @ ("cublas" | "rayon"), ours)) => self.enter(rival, ours, value),
            _ => self.rows.push((name.into(), value, unit)),
        }
    }

    /// Makes the run fail unless a row's result `is_right`.
    pub fn verify(&mut self, name: &str, is_right: bool) {
        if !is_right {
            println!("# VERIFICATION FAILED: {name}");
            self.wrong += 1;
        }
    }

    /// Prints our speed over each rival's best.
    pub fn finish(self) -> ExitCode {
        if self.rows.is_empty() {
            refuse(&format!("no row's name contains any of {:?}", self.filters));
        }
        let has_row = |values: &BTreeMap<_, _>| self.rows.iter().any(|(name, ..)| values.contains_key(name));
        let rivals: Vec<_> = self.rivals.iter().filter(|(_, values)| has_row(values)).collect();
        if rivals.is_empty() {
            println!("# no rival ran, so there are no ratios");
        } else {
            let headings: String = rivals.iter().map(|(rival, _)| format!("{rival:>12}")).collect();
            println!("#\n# {:<28}{headings}", "speed, as a multiple of");
            for (name, ours, unit) in &self.rows {
                let ratio = |&theirs: &f64| if unit.ends_with("/s") { ours / theirs } else { theirs / ours };
                let cell = |values: &BTreeMap<String, Vec<f64>>| {
                    let least = values.get(name).and_then(|values| values.iter().map(ratio).reduce(f64::min));
                    least.map_or(format!("{:>12}", "-"), |ratio| format!("{ratio:>12.2}"))
                };
                println!("# {name:<28}{}", rivals.iter().map(|(_, values)| cell(values)).collect::<String>());
            }
        }
        println!("# {}", if self.wrong == 0 { "all results verified" } else { "SOME RESULTS ARE WRONG" });
        ExitCode::from(u8::from(self.wrong != 0))
    }
}

fn refuse(problem: &str) -> ! {
    eprintln!("error: {problem}");
    process::exit(2)
}
