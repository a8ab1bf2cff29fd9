//! The dimensions of a product, and how its result is cut into tiles.

/// `C` is `m x n`, `A` is `m x k` and `B` is `k x n`. All are row-major, with rows `lda`, `ldb` and `ldc` apart.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub m: usize,
    pub n: usize,
    pub k: usize,
    pub lda: usize,
    pub ldb: usize,
    pub ldc: usize,
}

impl Shape {
    /// With no gaps between rows.
    pub fn dense(m: usize, n: usize, k: usize) -> Shape {
        Shape { m, n, k, lda: k, ldb: n, ldc: n }
    }

    /// Refuses slices of these lengths if a kernel would reach past one, or write an element twice.
    pub fn check(&self, [a, b, c]: [usize; 3]) -> Result<(), String> {
        let Shape { m, n, k, lda, ldb, ldc } = *self;
        for (name, len, rows, columns, stride) in
            [("a", a, m, k, lda), ("b", b, k, n, ldb), ("c", c, m, n, ldc)]
        {
            if stride < columns {
                return Err(format!("ld{name} is {stride}, less than the {columns} columns of {name}"));
            }
            let needed = if rows == 0 || columns == 0 {
                0
            } else {
                (rows as u128 - 1) * stride as u128 + columns as u128
            };
            if needed > len as u128 {
                return Err(format!(
                    "{name} has {len} elements, but {rows} rows of {columns}, {stride} apart, need {needed}"
                ));
            }
        }
        Ok(())
    }

    /// How many tiles of this size cover `C`.
    #[inline(always)]
    pub fn tiles(&self, [height, width]: [usize; 2]) -> usize {
        self.m.div_ceil(height) * self.n.div_ceil(width)
    }

    /// The first row and column of a tile. Tiles are numbered column by column within bands of rows, so those
    /// that run at once form a near square, whose parts of `A` and `B` stay in the L2 cache.
    #[inline(always)]
    pub fn corner(&self, [height, width]: [usize; 2], tile: usize) -> [usize; 2] {
        let tall = 2048 / height;
        let (down, across) = (self.m.div_ceil(height), self.n.div_ceil(width));
        let top = tile / (tall * across) * tall;
        let within = tile % (tall * across);
        let band = tall.min(down - top);
        [(top + within % band) * height, within / band * width]
    }
}
