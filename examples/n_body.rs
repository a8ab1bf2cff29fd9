//! Bodies under each other's gravity. The kernels call the same methods as the serial program, and get its bits.

use omp::prelude::*;

const TIME_STEP: f32 = 0.01;

#[derive(Clone, Copy, Debug, PartialEq)]
struct Body {
    position: [f32; 3],
    velocity: [f32; 3],
    mass: f32,
}

impl Body {
    fn acceleration(&self, all: &[Body]) -> [f32; 3] {
        all.iter().fold([0.0; 3], |sum, other| {
            let towards: [f32; 3] = std::array::from_fn(|axis| other.position[axis] - self.position[axis]);
            let square = towards.iter().map(|d| d * d).sum::<f32>() + 1e-3;
            let pull = other.mass / (square * square.sqrt());
            std::array::from_fn(|axis| sum[axis] + pull * towards[axis])
        })
    }

    fn advance(&mut self, acceleration: [f32; 3]) {
        for ((position, velocity), acceleration) in
            self.position.iter_mut().zip(&mut self.velocity).zip(acceleration)
        {
            *velocity += TIME_STEP * acceleration;
            *position += TIME_STEP * *velocity;
        }
    }
}

/// The statements around the kernels run on the host, and the data stays on the device until the last is done.
#[target]
fn simulate(bodies: &mut [Body], steps: usize) {
    let mut accelerations = vec![[0.0; 3]; bodies.len()];
    for _ in 0..steps {
        #[teams_distribute_parallel_for]
        for i in 0..bodies.len() {
            accelerations[i] = bodies[i].acceleration(bodies);
        }
        #[teams_distribute_parallel_for]
        for (body, &acceleration) in bodies.iter_mut().zip(&accelerations) {
            body.advance(acceleration);
        }
    }
}

fn run(count: usize, steps: usize) {
    let mut random = fastrand::Rng::with_seed(1);
    let body = |_| Body {
        position: [(); 3].map(|()| random.f32()),
        velocity: [0.0; 3],
        mass: random.f32() / count as f32,
    };
    let mut bodies = Vec::from_iter((0..count).map(body));
    let mut expected = bodies.clone();
    simulate(&mut bodies, steps);
    for _ in 0..steps {
        let accelerations = Vec::from_iter(expected.iter().map(|body| body.acceleration(&expected)));
        expected.iter_mut().zip(accelerations).for_each(|(body, acceleration)| body.advance(acceleration));
    }
    assert_eq!(bodies, expected);
    println!("{steps} steps of {count} bodies on {}", omp::Device::current());
}

fn main() {
    run(1024, 10);
}

#[test]
fn equals_the_serial_simulation() {
    run(50, 5);
}
