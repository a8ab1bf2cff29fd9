//! Reads back what has been embedded in the binary.

/// The bytes of the linker section `$name`, whose bounds the linker calls `$start` and `$stop`.
#[macro_export]
macro_rules! section {
    ($name:literal, $start:ident, $stop:ident) => {
        cfg_select! {
            target_os = "linux" => {{
                /// Makes the section exist, and so its bounds, in a binary that has put nothing in it.
                #[used]
                #[unsafe(link_section = $name)]
                static ANCHOR: [u8; 0] = [];
                unsafe extern "C" {
                    static $start: [u8; 0];
                    static $stop: [u8; 0];
                }
                std::hint::black_box(&ANCHOR);
                let (start, stop) = (&raw const $start, &raw const $stop);
                // SAFETY: the linker puts these symbols at the two ends of the section, which is read-only.
                unsafe { std::slice::from_raw_parts(start.cast::<u8>(), stop.addr() - start.addr()) }
            }}
            // The compiler makes device code only for Linux programs.
            _ => &[0_u8; 0][..],
        }
    };
}
