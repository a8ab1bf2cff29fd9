//! Spheres in a bounding volume hierarchy, and how light leaves them. None of this knows of a device.

use glam::Vec3A;
use image::{Rgb, RgbImage};
use rand::{Rng, SeedableRng, rngs::SmallRng};
use std::sync::Arc;

const MAX_BOUNCES: usize = 8;
/// Enough for a balanced tree of any size that fits in memory.
const MAX_DEPTH: usize = 40;

#[derive(Clone, Copy)]
pub struct Ray {
    pub origin: Vec3A,
    /// Of length 1.
    pub direction: Vec3A,
}

enum Material {
    Matte(Vec3A),
    Painted(Arc<RgbImage>),
    Metal { colour: Vec3A, roughness: f32 },
    Glass { index: f32 },
}

struct Sphere {
    centre: Vec3A,
    radius: f32,
    material: Material,
}

enum Tree {
    Leaf(Sphere),
    Branch { low: Vec3A, high: Vec3A, halves: Box<[Tree; 2]> },
}

pub struct Scene {
    spheres: Tree,
    sky: [Vec3A; 2],
}

fn unit_vector(random: &mut SmallRng) -> Vec3A {
    loop {
        let point = 2.0 * Vec3A::from_array(random.random()) - 1.0;
        if (1e-6..=1.0).contains(&point.length_squared()) {
            return point.normalize();
        }
    }
}

impl Material {
    /// The share of each colour that goes on, and its direction.
    fn scatter(&self, incoming: Vec3A, normal: Vec3A, random: &mut SmallRng) -> (Vec3A, Vec3A) {
        match self {
            Material::Matte(colour) => (*colour, normal + unit_vector(random)),
            Material::Painted(picture) => {
                let place = |side: f32, size: u32| (((side + 1.0) / 2.0 * size as f32) as u32).min(size - 1);
                let Rgb(colour) =
                    *picture.get_pixel(place(normal.z, picture.width()), place(normal.y, picture.height()));
                (Vec3A::from_array(colour.map(f32::from)) / 255.0, normal + unit_vector(random))
            }
            Material::Metal { colour, roughness } => {
                (*colour, incoming.reflect(normal) + *roughness * unit_vector(random))
            }
            Material::Glass { index } => {
                let (normal, ratio) =
                    if incoming.dot(normal) < 0.0 { (normal, index.recip()) } else { (-normal, *index) };
                // Schlick's approximation.
                let head_on = ((1.0 - ratio) / (1.0 + ratio)).powi(2);
                let reflectance = head_on + (1.0 - head_on) * (1.0 + incoming.dot(normal)).powi(5);
                let refracted = incoming.refract(normal, ratio);
                let is_reflected = refracted == Vec3A::ZERO || random.random::<f32>() < reflectance;
                (Vec3A::ONE, if is_reflected { incoming.reflect(normal) } else { refracted })
            }
        }
    }
}

impl Sphere {
    fn distance(&self, ray: Ray) -> Option<f32> {
        let to_centre = self.centre - ray.origin;
        let middle = to_centre.dot(ray.direction);
        let square = middle * middle + self.radius * self.radius - to_centre.length_squared();
        let half = (square >= 0.0).then(|| square.sqrt())?;
        [middle - half, middle + half].into_iter().find(|&distance| distance > 1e-2)
    }
}

impl Tree {
    fn new(mut spheres: Vec<Sphere>) -> Tree {
        if spheres.len() == 1 {
            return Tree::Leaf(spheres.remove(0));
        }
        let low = spheres.iter().fold(Vec3A::MAX, |low, it| low.min(it.centre - it.radius));
        let high = spheres.iter().fold(Vec3A::MIN, |high, it| high.max(it.centre + it.radius));
        let axis = (high - low).max_position();
        spheres.sort_by(|a, b| a.centre[axis].total_cmp(&b.centre[axis]));
        let upper = spheres.split_off(spheres.len() / 2);
        Tree::Branch { low, high, halves: Box::new([spheres, upper].map(Tree::new)) }
    }

    fn nearest(&self, ray: Ray) -> Option<(&Sphere, f32)> {
        let (mut unvisited, mut count, mut nearest) = ([self; MAX_DEPTH], 1, None);
        while count != 0 {
            count -= 1;
            let reach = nearest.map_or(f32::MAX, |(_, distance)| distance);
            match unvisited[count] {
                Tree::Leaf(sphere) => {
                    nearest =
                        sphere.distance(ray).filter(|&it| it < reach).map(|it| (sphere, it)).or(nearest);
                }
                Tree::Branch { low, high, halves } => {
                    let [a, b] = [low, high].map(|corner| (corner - ray.origin) / ray.direction);
                    if a.min(b).max_element().max(0.0) <= a.max(b).min_element().min(reach) {
                        unvisited[count..count + 2].copy_from_slice(&halves.each_ref());
                        count += 2;
                    }
                }
            }
        }
        nearest
    }
}

impl Scene {
    pub fn random() -> Scene {
        let mut random = SmallRng::seed_from_u64(1);
        let checks = |x: u32, y: u32| {
            if (x / 8 + y / 8).is_multiple_of(2) { Rgb([230, 90, 40]) } else { Rgb([240; 3]) }
        };
        let picture = Arc::new(RgbImage::from_fn(64, 64, checks));
        let sphere = |x, z, radius, material| Sphere { centre: Vec3A::new(x, radius, z), radius, material };
        let mut spheres = vec![
            Sphere { centre: -200.0 * Vec3A::Y, radius: 200.0, material: Material::Matte(Vec3A::splat(0.5)) },
            sphere(-3.0, 0.0, 1.0, Material::Painted(picture.clone())),
            sphere(0.0, 0.0, 1.0, Material::Glass { index: 1.5 }),
            sphere(3.0, 0.0, 1.0, Material::Metal { colour: Vec3A::new(0.7, 0.6, 0.5), roughness: 0.0 }),
        ];
        for (x, z) in (-7..7).flat_map(|x| [-5, -4, -3, -2, 1, 2, 3, 4].map(|z| (x as f32, z as f32))) {
            let colour = Vec3A::from_array(random.random());
            let material = match random.random_range(0..8) {
                0 => Material::Glass { index: 1.5 },
                1 => Material::Painted(picture.clone()),
                2 | 3 => {
                    Material::Metal { colour: (colour + 1.0) / 2.0, roughness: random.random_range(0.0..0.4) }
                }
                _ => Material::Matte(colour * colour),
            };
            spheres.push(sphere(
                x + random.random_range(0.2..0.8),
                z + random.random_range(0.2..0.8),
                0.2,
                material,
            ));
        }
        Scene { spheres: Tree::new(spheres), sky: [Vec3A::ONE, Vec3A::new(0.5, 0.7, 1.0)] }
    }

    /// The light that comes back along `ray`, by one random path.
    pub fn trace(&self, mut ray: Ray, random: &mut SmallRng) -> Vec3A {
        let mut share = Vec3A::ONE;
        for _ in 0..MAX_BOUNCES {
            let Some((sphere, distance)) = self.spheres.nearest(ray) else {
                return share * self.sky[0].lerp(self.sky[1], (ray.direction.y + 1.0) / 2.0);
            };
            let origin = ray.origin + distance * ray.direction;
            let normal = (origin - sphere.centre) / sphere.radius;
            let (colour, direction) = sphere.material.scatter(ray.direction, normal, random);
            share *= colour;
            ray = Ray { origin, direction: direction.normalize_or(normal) };
        }
        Vec3A::ZERO
    }
}
