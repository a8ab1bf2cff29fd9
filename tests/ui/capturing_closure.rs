use omp::prelude::*;

#[target]
fn apply(f: impl Fn(f32) -> f32 + Sync) -> f32 {
    f(1.0)
}

#[target]
fn with_pointer(x: &[u8]) -> Option<&'static u8> {
    x.first().map(|_| &0)
}

fn main() {
    let scale = std::env::args().count() as f32;
    apply(move |v| scale * v);
    with_pointer(&[]);
}
