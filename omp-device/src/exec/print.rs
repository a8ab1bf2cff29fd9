//! Formatting on a GPU. Nothing here runs on the CPU: the compiler sends std's own calls this way.

use super::primitives;
use omp_abi::{Header, Piece, Report, Stream, Text, symbol};
use std::{
    fmt::{self, Arguments, Write},
    hint::black_box,
    mem::MaybeUninit,
    panic::Location,
};

/// The running kernel's header. The compiler supplies the body.
#[unsafe(export_name = symbol!(header))]
#[inline(never)]
fn header() -> *const Header {
    black_box(std::ptr::null())
}

#[unsafe(export_name = symbol!(print))]
fn print(arguments: Arguments<'_>) {
    Printer::print(Stream::Stdout, arguments);
}

#[unsafe(export_name = symbol!(eprint))]
fn eprint(arguments: Arguments<'_>) {
    Printer::print(Stream::Stderr, arguments);
}

struct Printer(Piece);

impl Printer {
    fn print(stream: Stream, arguments: Arguments<'_>) {
        let thread = u64::from(primitives::team_id()) << 32 | u64::from(primitives::thread_id());
        let mut printer = Printer(Piece { thread, stream, len: 0, bytes: [0; _] });
        assert!(printer.write_fmt(arguments).is_ok(), "a formatting trait implementation returned an error");
        if printer.0.len != 0 {
            printer.flush();
        }
    }

    #[inline(never)]
    fn flush(&mut self) {
        // SAFETY: this runs only on a GPU, where the header is the kernel's.
        unsafe { Report::append((*header()).report, (*header()).flags, &self.0) };
        self.0.len = 0;
    }
}

impl Write for Printer {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for &byte in text.as_bytes() {
            if usize::from(self.0.len) >= Piece::CAPACITY {
                self.flush();
            }
            self.0.bytes[usize::from(self.0.len)] = byte;
            self.0.len += 1;
        }
        Ok(())
    }
}

/// A panic whose arguments only their own `fmt` methods can show.
#[unsafe(export_name = symbol!(panic_formatted))]
#[inline(never)]
fn panic_formatted(arguments: Arguments<'_>, at: &'static Location<'static>) -> ! {
    let mut message = Message { bytes: [MaybeUninit::uninit(); _], len: 0 };
    // An error means that the message is cut short, which is the best there is to report.
    let _ = message.write_fmt(arguments);
    // SAFETY: the first `len` bytes are written. `fail` copies them as bytes, and this frame outlives it.
    let text =
        unsafe { &*(std::ptr::slice_from_raw_parts(message.bytes.as_ptr(), message.len) as *const str) };
    primitives::fail("{name}", text, 0, 0, at)
}

/// One byte longer than a report holds, so that the host can tell that it was cut.
struct Message {
    bytes: [MaybeUninit<u8>; Text::CAPACITY + 1],
    len: usize,
}

impl Write for Message {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for &byte in text.as_bytes() {
            self.bytes.get_mut(self.len).ok_or(fmt::Error)?.write(byte);
            self.len += 1;
        }
        Ok(())
    }
}
