//! The kernels of this package's tests. They are generic, so each test instantiates them downstream.

use omp::prelude::*;

#[target(fallible, map(from: outputs))]
fn each<I: Pod + Sync, O: Pod + Send + Sync, F: Fn(I) -> O + Copy + Sync>(
    f: F,
    inputs: &[I],
    outputs: &mut [O],
) {
    #[teams_distribute_parallel_for]
    for (input, output) in inputs.iter().zip(outputs.iter_mut()) {
        *output = f(*input);
    }
}

/// What `f` gives for each input on the device, or the text of the error.
pub fn try_apply<I: Pod + Sync, O: Pod + Send + Sync>(
    f: impl Fn(I) -> O + Copy + Sync,
    inputs: &[I],
) -> Result<Vec<O>, String> {
    let mut outputs = vec![O::zeroed(); inputs.len()];
    each(f, inputs, &mut outputs).map_err(|error| error.to_string())?;
    Ok(outputs)
}

/// What `f` gives for each input on the device.
#[track_caller]
pub fn apply<I: Pod + Sync, O: Pod + Send + Sync>(f: impl Fn(I) -> O + Copy + Sync, inputs: &[I]) -> Vec<O> {
    try_apply(f, inputs).unwrap()
}

/// Calls `f` on each element, on the default device.
#[omp::target]
pub fn for_each<T: Send>(elements: &mut [T], f: impl Fn(&mut T) + Sync) {
    #[teams_distribute_parallel_for]
    for element in elements {
        f(element);
    }
}
