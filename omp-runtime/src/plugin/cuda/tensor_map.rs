//! Makes the descriptors that Hopper's copy engine reads.

use super::{
    api::{self, call},
    context::Context,
};
use omp_device::simt::nvidia::tma::TensorMap;

/// Describes a row-major matrix at the device address `start`, with rows `stride` elements apart, to be copied
/// in tiles of `tile_rows` rows of 128 bytes.
///
/// # Errors
/// If `start` is not on a GPU that has the copy engine, or the engine cannot address such a matrix.
pub fn tensor_map<T>(
    start: *const T,
    [rows, columns]: [usize; 2],
    stride: usize,
    tile_rows: usize,
) -> Result<TensorMap, String> {
    const {
        assert!(matches!(size_of::<T>(), 1 | 2 | 4 | 8), "the copy engine's elements have 1, 2, 4 or 8 bytes")
    };
    let stride_bytes = stride.saturating_mul(size_of::<T>());
    if !start.addr().is_multiple_of(16) || !stride_bytes.is_multiple_of(16) {
        return Err(format!(
            "rows must start at multiples of 16 bytes, not at {start:p} and {stride_bytes} apart"
        ));
    }
    // Tiles are addressed by signed 32-bit coordinates.
    if ![rows, columns].iter().all(|length| (1..1 << 31).contains(length)) {
        return Err(format!("a matrix must have 1 to 2^31 - 1 rows and columns, not {rows} and {columns}"));
    }
    if !(1..=256).contains(&tile_rows) {
        return Err(format!("a tile must have 1 to 256 rows, not {tile_rows}"));
    }
    api::count().map_err(|reason| reason.to_string())?;
    const UINT8_16_32_64: [u32; 4] = [0, 1, 2, 4];
    const INTERLEAVE_NONE: u32 = 0;
    const SWIZZLE_128B: u32 = 3;
    const L2_PROMOTION_256B: u32 = 3;
    const OOB_FILL_NONE: u32 = 0;
    #[repr(align(128))]
    struct Aligned([u64; 16]);
    let mut map = Aligned([0; 16]);
    // Lengths have the columns first.
    let size = [columns as u64, rows as u64];
    let tile = [(128 / size_of::<T>()) as u32, tile_rows as u32];
    // SAFETY: the map has the size and alignment of a `CUtensorMap`, and the arrays the lengths for a rank of 2.
    let encode = || unsafe {
        call!(cuTensorMapEncodeTiled(
            map.0.as_mut_ptr().cast(),
            UINT8_16_32_64[size_of::<T>().ilog2() as usize],
            2,
            start.addr(),
            size.as_ptr(),
            &(stride_bytes as u64),
            tile.as_ptr(),
            [1, 1].as_ptr(),
            INTERLEAVE_NONE,
            SWIZZLE_128B,
            L2_PROMOTION_256B,
            OOB_FILL_NONE
        ))
    };
    Context::owner_of(start.addr())
        .and_then(|(number, _)| Context::retain(number)?.with_current(encode))
        .map(|()| bytemuck::cast(map.0))
        .map_err(|fault| format!("no tensor map could be made for the matrix at {start:p}: {fault}"))
}
