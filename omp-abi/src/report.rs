//! How a GPU kernel tells the host of a panic, and of what it printed.

use std::{
    collections::BTreeMap,
    fmt::Write,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

/// A panic in a kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Panic {
    /// What `panic!` would have printed.
    pub message: String,
    /// `file:line:column`, where it is known.
    pub place: Option<String>,
}

/// A string that the device has copied, as far as it fits.
#[repr(C)]
pub struct Text {
    /// The length of the whole string.
    pub len: u64,
    /// Its first bytes.
    pub bytes: [u8; Text::CAPACITY],
}

impl Text {
    /// The most bytes that are kept.
    pub const CAPACITY: usize = 1024;

    fn read(&self) -> String {
        match self.bytes.get(..self.len as usize) {
            Some(whole) => String::from_utf8_lossy(whole).into_owned(),
            None => format!("{}...", String::from_utf8_lossy(&self.bytes)),
        }
    }
}

/// The first panic of a launch, as the arguments of [`render`] and a place. The compiler's own code fills it.
#[repr(C)]
pub struct RawPanic {
    /// Not zero once the rest is written.
    pub raised: u32,
    /// Zero if the place is unknown.
    pub line: u32,
    /// Counted from 1.
    pub column: u32,
    /// For `{0}` and `{1}`.
    pub values: [u64; 2],
    /// The source file.
    pub file: Text,
    /// The message.
    pub template: Text,
    /// For `{name}`.
    pub name: Text,
}

/// Where printed text goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(u8)]
pub enum Stream {
    /// `print!` and `println!`.
    Stdout,
    /// `eprint!` and `eprintln!`.
    Stderr,
}

/// Some of what one thread printed. The host joins a thread's pieces into lines.
#[derive(Clone, Copy)]
#[repr(C, align(16))]
pub struct Piece {
    /// Tells the launch's threads apart.
    pub thread: u64,
    /// Where it goes.
    pub stream: Stream,
    /// How many of `bytes` count. Zero marks an unused piece.
    pub len: u8,
    /// The text, which may end inside a character.
    pub bytes: [u8; Piece::CAPACITY],
}

impl Piece {
    /// The most bytes in a piece.
    pub const CAPACITY: usize = 54;
}

/// What kernels have printed. All zeros is empty. It takes a mebibyte, so only kernels that print get one.
#[repr(C)]
pub struct Output {
    pieces: [Piece; Report::PIECES],
}

/// Memory that a kernel writes and the host reads once the kernel has ended. All zeros is an empty report.
#[repr(C)]
pub struct Report {
    // These come first so that `is_written` touches one cache line.
    has_printed: u32,
    has_dropped: u32,
    output: *mut Output,
    /// The first panic.
    pub panic: RawPanic,
}

impl Report {
    /// How many words of device memory go with a report: see [`Header::flags`](crate::Header). The first is
    /// claimed by a panic, and the second counts printed pieces.
    pub const DEVICE_WORDS: usize = 2;
    const PIECES: usize = 16 * 1024;

    /// Whether kernels have somewhere to print.
    ///
    /// # Safety
    /// `report` is live. Kernels may be writing it.
    pub unsafe fn has_output(report: *const Report) -> bool {
        // SAFETY: the caller ensures that `report` is live, and no kernel writes this field.
        unsafe { !(*report).output.is_null() }
    }

    /// Gives kernels somewhere to print.
    ///
    /// # Safety
    /// `report` is live and has no output. `output` is empty, has this address on the device too, and is the
    /// report's alone for as long as that lives.
    pub unsafe fn attach_output(report: *mut Report, output: *mut Output) {
        // SAFETY: the caller ensures that `report` is live and has no output, so no kernel that prints is
        // using it.
        unsafe { (*report).output = output }
    }

    /// Adds a piece that is not empty, or notes that there was no room. This runs on the device.
    ///
    /// # Safety
    /// `report` and `flags` must be those of the running kernel's [`Header`](crate::Header), and the report
    /// must have an output.
    #[inline]
    pub unsafe fn append(report: *mut Report, flags: *mut u32, piece: &Piece) {
        // SAFETY: the caller passes the running kernel's report and flags, which outlive it, and the report
        // has an output. The counter gives each thread a piece of its own.
        unsafe {
            let count = AtomicU32::from_ptr(flags.add(1));
            // The load keeps the counter from wrapping round, however much is printed.
            if count.load(Relaxed) as usize > Self::PIECES {
                return;
            }
            match count.fetch_add(1, Relaxed) as usize {
                index @ ..Self::PIECES => {
                    (*(*report).output).pieces[index] = *piece;
                    if index == 0 {
                        (*report).has_printed = 1;
                    }
                }
                Self::PIECES => (*report).has_dropped = 1,
                _ => {}
            }
        }
    }

    /// Whether a kernel has written anything. If so, the host calls [`Report::take`] and zeroes the flags.
    pub fn is_written(&self) -> bool {
        self.panic.raised != 0 || self.has_printed != 0
    }

    /// Empties the report: prints what the kernel printed, and returns its panic.
    pub fn take(&mut self) -> Option<Panic> {
        for (stream, text) in self.take_output() {
            match stream {
                Stream::Stdout => print!("{text}"),
                Stream::Stderr => eprint!("{text}"),
            }
        }
        let raw = &mut self.panic;
        (std::mem::take(&mut raw.raised) != 0).then(|| Panic {
            message: render(&raw.template.read(), &raw.name.read(), raw.values),
            place: (raw.line != 0).then(|| format!("{}:{}:{}", raw.file.read(), raw.line, raw.column)),
        })
    }

    /// Whole lines in the order they were finished, then what threads left unfinished.
    fn take_output(&mut self) -> Vec<(Stream, String)> {
        if std::mem::take(&mut self.has_printed) == 0 {
            return Vec::new();
        }
        // SAFETY: a kernel has printed, so there is an output, and `attach_output` made it ours.
        let pieces = unsafe { &mut (*self.output).pieces };
        let mut output = Vec::new();
        let mut open = BTreeMap::<_, Vec<u8>>::new();
        for piece in pieces.iter_mut().take_while(|piece| piece.len != 0) {
            let text = open.entry((piece.thread, piece.stream)).or_default();
            text.extend(piece.bytes.iter().take(std::mem::take(&mut piece.len).into()));
            if let Some(end) = text.iter().rposition(|&byte| byte == b'\n') {
                output.push((piece.stream, text.drain(..=end).collect()));
            }
        }
        if std::mem::take(&mut self.has_dropped) != 0 {
            let warning =
                "omp warning: a kernel printed more than its buffer holds, and the rest was dropped\n";
            output.push((Stream::Stderr, warning.into()));
        } else {
            output.extend(open.into_iter().map(|((_, stream), text)| (stream, text)));
        }
        output.retain(|(_, text)| !text.is_empty());
        output.into_iter().map(|(stream, text)| (stream, String::from_utf8_lossy(&text).into())).collect()
    }
}

/// Fills in a message from the device. `{name}` is `name`, and `{0}` and `{1}` are the values: unsigned, or
/// with a suffix such as `{0:i}` signed (`i`), an `f32` (`f`) or an `f64` (`d`). `{indices}` shows both as
/// [`Indices`](crate::Indices). `{{` is a brace, and anything else stands for itself.
pub fn render(template: &str, name: &str, values: [u64; 2]) -> String {
    let mut message = String::new();
    let mut rest = template;
    while let Some((text, after)) = rest.split_once('{') {
        message.push_str(text);
        let (field, tail) = after.split_once('}').unwrap_or_default();
        let value = values[usize::from(field.starts_with('1'))];
        let (shown, next): (&dyn std::fmt::Display, _) = match field {
            "name" => (&name, tail),
            "indices" => (&crate::Indices(values), tail),
            "0" | "1" => (&value, tail),
            "0:i" | "1:i" => (&value.cast_signed(), tail),
            "0:f" | "1:f" => (&f32::from_bits(value as u32), tail),
            "0:d" | "1:d" => (&f64::from_bits(value), tail),
            _ => (&'{', after.strip_prefix('{').unwrap_or(after)),
        };
        write!(message, "{shown}").expect("a String takes any text");
        rest = next;
    }
    message + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Device(Box<Report>, [u32; Report::DEVICE_WORDS]);

    impl Device {
        fn new() -> Device {
            // SAFETY: all zeros is an empty report, and an empty output.
            unsafe {
                let mut report: Box<Report> = Box::new_zeroed().assume_init();
                Report::attach_output(&raw mut *report, Box::into_raw(Box::new_zeroed().assume_init()));
                Device(report, Default::default())
            }
        }

        fn print(&mut self, thread: u64, text: &str) {
            let mut piece = Piece { thread, stream: Stream::Stdout, len: text.len() as u8, bytes: [0; _] };
            piece.bytes[..text.len()].copy_from_slice(text.as_bytes());
            // SAFETY: both are live, and nothing else uses them.
            unsafe { Report::append(&raw mut *self.0, self.1.as_mut_ptr(), &piece) };
        }
    }

    #[test]
    fn fields_are_filled_once() {
        let values = [-3_i64 as u64, 1.5_f64.to_bits()];
        assert_eq!(render("{name}[{0:i}] = {1:d}", "{0}", values), "{0}[-3] = 1.5");
        assert_eq!(render("{{0} {} {x} {", "", values), "{0} {} {x} {");
    }

    #[test]
    fn interleaved_pieces_become_whole_lines() {
        let mut device = Device::new();
        for (thread, text) in [(1, "one "), (2, "two "), (2, "b\nopen"), (1, "a\n")] {
            device.print(thread, text);
        }
        assert!(device.0.is_written());
        let lines: Vec<_> = device.0.take_output().into_iter().map(|(_, text)| text).collect();
        assert_eq!(lines, ["two b\n", "one a\n", "open"]);
        assert!(!device.0.is_written());
    }

    #[test]
    fn dropped_output_is_announced() {
        let mut device = Device::new();
        (0..Report::PIECES + 5).for_each(|_| device.print(0, "x\n"));
        let output = device.0.take_output();
        assert_eq!(output.len(), Report::PIECES + 1);
        assert!(output[Report::PIECES].1.contains("dropped"));
    }
}
