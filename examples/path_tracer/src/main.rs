//! A path tracer, written as for rayon: glam's vectors, an enum of materials, a tree of boxes, a texture and a
//! generator for each pixel. Nothing is derived or converted for the device, and the picture has the serial program's
//! bytes.
//!
//! `cargo run --release --package path-tracer [picture.png]`

mod scene;

use glam::{Affine3A, Vec3, Vec3A};
use image::{ImageResult, Rgb, RgbImage};
use omp::prelude::*;
use rand::{Rng, SeedableRng, rngs::SmallRng};
use scene::{Ray, Scene};
use std::{path::Path, time::Instant};

struct Pixel {
    random: SmallRng,
    light: Vec3A,
}

/// What is rendered.
struct Shot {
    scene: Scene,
    camera: Affine3A,
    width: u32,
    height: u32,
    samples: u32,
}

impl Shot {
    fn new(width: u32, height: u32, samples: u32) -> Shot {
        let camera =
            Affine3A::look_at_rh(Vec3::new(11.0, 2.2, 4.0), Vec3::new(0.0, 0.5, 0.0), Vec3::Y).inverse();
        Shot { scene: Scene::random(), camera, width, height, samples }
    }

    fn blank_film(&self) -> Vec<Pixel> {
        let seeds = 0..u64::from(self.width * self.height);
        seeds.map(|seed| Pixel { random: SmallRng::seed_from_u64(seed), light: Vec3A::ZERO }).collect()
    }

    /// Adds one path's light to pixel number `at`.
    fn sample(&self, at: usize, pixel: &mut Pixel) {
        let [width, height] = [self.width as f32, self.height as f32];
        let x = (at as u32 % self.width) as f32 + pixel.random.random::<f32>() - width / 2.0;
        let y = height / 2.0 - (at as u32 / self.width) as f32 - pixel.random.random::<f32>();
        let direction = self.camera.transform_vector3a(Vec3A::new(x, y, -2.2 * height)).normalize();
        pixel.light +=
            self.scene.trace(Ray { origin: self.camera.translation, direction }, &mut pixel.random);
    }

    fn develop(&self, film: &[Pixel]) -> RgbImage {
        RgbImage::from_fn(self.width, self.height, |x, y| {
            let light = film[(y * self.width + x) as usize].light / self.samples as f32;
            Rgb(light.to_array().map(|channel| (256.0 * channel.sqrt()) as u8))
        })
    }
}

#[target]
fn expose(shot: &Shot, film: &mut [Pixel]) {
    #[teams_distribute_parallel_for]
    for (at, pixel) in film.iter_mut().enumerate() {
        shot.sample(at, pixel);
    }
}

fn render(shot: Shot) -> RgbImage {
    let (mut film, shot) = (Mapped::new(shot.blank_film()), Mapped::new(shot));
    for _ in 0..shot.samples {
        expose(&shot, &mut film);
    }
    shot.develop(&film)
}

fn render_serially(shot: Shot) -> RgbImage {
    let mut film = shot.blank_film();
    for _ in 0..shot.samples {
        film.iter_mut().enumerate().for_each(|(at, pixel)| shot.sample(at, pixel));
    }
    shot.develop(&film)
}

/// Saves the picture, and checks the file against the serial program's picture.
fn run(shot: impl Fn() -> Shot, path: &Path) -> ImageResult<RgbImage> {
    let [(picture, time), (expected, serial_time)] = [render, render_serially].map(|render| {
        let start = Instant::now();
        (render(shot()), start.elapsed())
    });
    picture.save(path)?;
    assert!(image::open(path)?.into_rgb8() == expected, "the serial program's picture differs");
    println!("{}: {time:.2?} on {}, and {serial_time:.2?} serially", path.display(), omp::Device::current());
    Ok(picture)
}

fn main() -> ImageResult<()> {
    let path =
        std::env::args_os().nth(1).map_or_else(|| std::env::temp_dir().join("path_tracer.png"), Into::into);
    run(|| Shot::new(480, 270, 16), &path).map(drop)
}

#[test]
fn saves_the_serial_programs_picture() {
    let path = std::env::temp_dir().join(format!("path_tracer_{}.png", std::process::id()));
    let picture = run(|| Shot::new(32, 18, 2), &path).unwrap();
    std::fs::remove_file(path).unwrap();
    assert!(std::collections::HashSet::<_>::from_iter(picture.pixels()).len() > 200);
}
