//! Writing into other crates' containers, as the guide shows it.

use image::{Pixel, Rgb, RgbImage};
use nalgebra::{DMatrix, Vector3};
use omp::prelude::*;

#[offload]
fn shade(weights: &DMatrix<f32>, scaled: &mut DMatrix<f32>, picture: &mut RgbImage) {
    let (rows, elements) = (scaled.nrows(), scaled.as_mut_slice());
    #[target_teams_distribute_parallel_for(collapse(2))]
    for j in 0..weights.ncols() {
        for i in 0..rows {
            elements[j * rows + i] = 255.0 * weights[(i, j)];
        }
    }
    let (width, channels) = (picture.width() as usize, &mut **picture);
    #[target_teams_distribute_parallel_for]
    for (n, pixel) in channels.chunks_exact_mut(3).enumerate() {
        *Rgb::from_slice_mut(pixel) = Rgb([scaled[(n / width, n % width)] as u8, 0, 0]);
    }
}

#[test]
fn a_matrix_and_an_image_are_written_through_their_slices() {
    let weights = DMatrix::from_fn(2, 3, |i, j| (i * 3 + j) as f32 / 5.0);
    let (mut scaled, mut picture) = (DMatrix::zeros(2, 3), RgbImage::new(3, 2));
    shade(&weights, &mut scaled, &mut picture);
    assert_eq!(scaled, 255.0 * &weights);
    assert_eq!(picture, RgbImage::from_fn(3, 2, |x, y| Rgb([scaled[(y as usize, x as usize)] as u8, 0, 0])));
}

#[test]
#[offload]
fn small_vectors_are_elements() {
    let mut places = vec![Vector3::new(1.0, 2.0, 3.0); 3];
    #[target_teams_distribute_parallel_for]
    for i in 0..2 {
        places[i].x = places[2].z + i as f32;
        places[i].y *= 2.0;
    }
    assert_eq!(
        places,
        [Vector3::new(3.0, 4.0, 3.0), Vector3::new(4.0, 4.0, 3.0), Vector3::new(1.0, 2.0, 3.0)]
    );
}
