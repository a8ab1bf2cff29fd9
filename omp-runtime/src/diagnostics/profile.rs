//! `LIBOMPTARGET_PROFILE`: a Chrome trace and a summary, written when the process exits.
//!
//! While it is on, each copy, and each kernel but a `nowait` one, is waited for at once, so that its time is its own.

use super::{
    counters::Direction,
    names::{Cause, KernelName, Label},
};
use crate::{
    Error, invalid, lock,
    settings::{self, Selector},
};
use omp_abi::Site;
use std::{
    collections::{BTreeMap, HashMap},
    fmt::Write as _,
    fs::File,
    io::Write as _,
    sync::{
        LazyLock, Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

pub(crate) enum Activity {
    Copy { direction: Direction, bytes: usize, cause: Cause },
    Kernel { name: KernelName, teams: u32, threads: u32 },
}

/// A row of the trace.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Track {
    Thread(usize),
    /// Where `nowait` regions run.
    Lane(usize),
}

impl Track {
    fn this_thread() -> Track {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static NUMBER: usize = NEXT.fetch_add(1, Relaxed));
        Track::Thread(NUMBER.with(|number| *number))
    }
}

struct TraceEvent {
    activity: Activity,
    device: Selector,
    track: Track,
    start: Instant,
    time: Duration,
}

struct Profile {
    file: File,
    began: Instant,
    events: Vec<TraceEvent>,
    watchers: Vec<JoinHandle<()>>,
    /// A `Mapped` learns its name from its first region, which comes after its first copy.
    names: HashMap<Site, &'static str>,
}

static PROFILE: LazyLock<Result<Option<Mutex<Profile>>, Error>> = LazyLock::new(|| {
    let Some(path) = &settings::get()?.profile else { return Ok(None) };
    let unwritable = |error| invalid!("LIBOMPTARGET_PROFILE is {path:?}, which cannot be written: {error}");
    let file = File::create(path).map_err(unwritable)?;
    crate::atexit(write_out);
    let (events, watchers, names) = Default::default();
    Ok(Some(Mutex::new(Profile { file, began: Instant::now(), events, watchers, names })))
});

/// Fails at the first region, and not after the run, if the trace cannot be written.
#[inline]
pub(crate) fn check() -> Result<(), Error> {
    PROFILE.as_ref().map(|_| ()).map_err(Error::clone)
}

#[inline]
fn profile() -> Option<&'static Mutex<Profile>> {
    PROFILE.as_ref().ok()?.as_ref()
}

pub(crate) fn name(label: Label) {
    if let Some(profile) = profile() {
        lock(profile).names.insert(label.site, label.name);
    }
}

/// An activity that is being timed.
pub(crate) struct Timer(Box<TraceEvent>);

impl Timer {
    /// `None` unless profiling is on.
    #[inline]
    pub(crate) fn start(device: Selector, activity: Activity) -> Option<Timer> {
        profile()?;
        let (track, start) = (Track::this_thread(), Instant::now());
        Some(Timer(Box::new(TraceEvent { activity, device, track, start, time: Duration::ZERO })))
    }

    pub(crate) fn end(self) {
        let event = TraceEvent { time: self.0.start.elapsed(), ..*self.0 };
        profile().inspect(|profile| lock(profile).events.push(event));
    }

    /// Times a `nowait` kernel from a thread of its own, so that the program goes on as it would have.
    pub(crate) fn end_after(mut self, lane: usize, wait: impl FnOnce() + Send + 'static) {
        self.0.track = Track::Lane(lane);
        let watcher = thread::spawn(move || {
            wait();
            self.end();
        });
        let Some(mut profile) = profile().map(lock) else { return };
        profile.watchers.retain(|watcher| !watcher.is_finished());
        profile.watchers.push(watcher);
    }
}

extern "C" fn write_out() {
    let Some(profile) = profile() else { return };
    let watchers = std::mem::take(&mut lock(profile).watchers);
    watchers.into_iter().for_each(|watcher| _ = watcher.join());
    let mut profile = lock(profile);
    let (trace, mut report) = (profile.trace(), profile.summary());
    if let Err(error) = profile.file.write_all(trace.as_bytes()) {
        _ = writeln!(report, "omp error: LIBOMPTARGET_PROFILE's file could not be written: {error}");
    }
    _ = std::io::stderr().write_all(report.as_bytes());
}

/// `text` as a JSON string.
fn quoted(text: impl ToString) -> String {
    let escape = |c| match c {
        '"' | '\\' | '\0'..='\x1f' => format!("\\u{:04x}", c as u32),
        _ => c.to_string(),
    };
    format!("\"{}\"", text.to_string().chars().map(escape).collect::<String>())
}

impl Profile {
    fn named(&self, label: Label) -> Label {
        Label { name: self.names.get(&label.site).unwrap_or(&label.name), ..label }
    }

    fn trace(&self) -> String {
        let mut tracks = BTreeMap::new();
        let mut lines = Vec::new();
        for TraceEvent { activity, device, track, start, time } in &self.events {
            let next = tracks.len() + 1;
            let row = *tracks.entry((device.to_string(), *track)).or_insert(next);
            let (category, name, details) = match activity {
                Activity::Copy { direction, bytes, cause } => {
                    let (at, implicit) = (quoted(cause.at), cause.implicit.is_some());
                    let details = format!(r#""bytes":{bytes},"at":{at},"implicit":{implicit}"#);
                    ("copy", format!("{} {direction} {device}", self.named(cause.label).name), details)
                }
                Activity::Kernel { name, teams, threads } => {
                    let details =
                        format!(r#""at":{},"teams":{teams},"threads":{threads}"#, quoted(name.site));
                    ("kernel", name.function(), details)
                }
            };
            let (start, time) = ((*start - self.began).as_secs_f64() * 1e6, time.as_secs_f64() * 1e6);
            lines.push(format!(
                r#"{{"ph":"X","pid":1,"tid":{row},"cat":"{category}","name":{},"ts":{start:.3},"dur":{time:.3},"args":{{{details}}}}}"#,
                quoted(name)
            ));
        }
        for ((device, track), row) in tracks {
            let name = quoted(match track {
                Track::Thread(number) => format!("{device}, for host thread {number}"),
                Track::Lane(number) => format!("{device}, nowait lane {number}"),
            });
            lines.push(format!(
                r#"{{"ph":"M","pid":1,"tid":{row},"name":"thread_name","args":{{"name":{name}}}}}"#
            ));
        }
        format!("{{\"traceEvents\":[\n{}\n]}}\n", lines.join(",\n"))
    }

    fn summary(&self) -> String {
        #[derive(Default)]
        struct Total {
            count: usize,
            time: Duration,
            bytes: usize,
        }
        let (mut kernels, mut copies) = (BTreeMap::<_, Total>::new(), BTreeMap::<_, Total>::new());
        for TraceEvent { activity, time, .. } in &self.events {
            let (total, bytes) = match activity {
                Activity::Kernel { name, .. } => {
                    (kernels.entry(format!("{} at {}", name.function(), name.site)).or_default(), 0)
                }
                Activity::Copy { direction, bytes, cause } => {
                    let Label { name, site } = self.named(cause.label);
                    let mark =
                        cause.implicit.map_or(String::new(), |_| format!("  (implicit, for {})", cause.at));
                    (copies.entry(format!("{direction:<6}  {name} at {site}{mark}")).or_default(), *bytes)
                }
            };
            *total = Total { count: total.count + 1, time: total.time + *time, bytes: total.bytes + bytes };
        }
        let by_time = |totals: BTreeMap<String, Total>| {
            let mut rows = Vec::from_iter(totals);
            rows.sort_by_key(|(_, total)| std::cmp::Reverse(total.time));
            rows.into_iter().map(|(name, total)| (name, total.time.as_secs_f64() * 1e3, total))
        };
        let mut text = String::from("omp profile:\n  Time (ms)  Launches  Kernel\n");
        for (name, ms, Total { count, .. }) in by_time(kernels) {
            _ = writeln!(text, "{ms:>11.3}  {count:>8}  {name}");
        }
        text.push_str("  Time (ms)    Copies         Bytes  Way     Variable\n");
        for (name, ms, Total { count, bytes, .. }) in by_time(copies) {
            _ = writeln!(text, "{ms:>11.3}  {count:>8}  {bytes:>12}  {name}");
        }
        text
    }
}
