//! Runs the example under `mpirun`, on this machine, on the device that the environment picks.

use std::{fs, path::Path, process::Command};

const SIDE: usize = 23;
const STEPS: usize = 40;

fn serial_grid() -> Vec<u8> {
    let mut u = vec![0.0_f64; (SIDE + 2) * SIDE];
    u[..SIDE].fill(100.0);
    for _ in 0..STEPS {
        let is_inside = |at: usize| (1..=SIDE).contains(&(at / SIDE)) && (1..SIDE - 1).contains(&(at % SIDE));
        let next =
            |at: usize| u[at] + 0.2 * (u[at - SIDE] + u[at + SIDE] + u[at - 1] + u[at + 1] - 4.0 * u[at]);
        u = (0..u.len()).map(|at| if is_inside(at) { next(at) } else { u[at] }).collect();
    }
    u[SIDE..(SIDE + 1) * SIDE].iter().flat_map(|v| v.to_le_bytes()).collect()
}

#[test]
fn any_number_of_ranks_gives_the_serial_grid_and_moves_only_halos() {
    for ranks in [1, 2, 4] {
        let file = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("grid-{ranks}"));
        let output = Command::new("mpirun")
            .args([
                "--oversubscribe",
                "--allow-run-as-root",
                "--mca",
                "btl",
                "self,vader",
                "-n",
                &ranks.to_string(),
            ])
            .args([env!("CARGO_BIN_EXE_mpi-heat"), &SIDE.to_string(), &STEPS.to_string()])
            .arg(&file)
            .output()
            .expect("mpirun, from the package openmpi-bin");
        let log = String::from_utf8_lossy(&output.stdout);
        assert!(output.status.success(), "{log}{}", String::from_utf8_lossy(&output.stderr));
        assert!(fs::read(&file).unwrap() == serial_grid(), "{ranks} ranks");

        // The first step's edge rows are still current on the host.
        let neighbours = usize::from(ranks > 1);
        let sent = neighbours * STEPS * SIDE * 8;
        let fetched = neighbours * (STEPS - 1) * SIDE * 8;
        let first = log.lines().find(|line| line.starts_with("rank 0 ")).unwrap();
        let moved = if first.contains("on host") {
            "0 bytes sent and 0 fetched".into()
        } else {
            format!("{sent} bytes sent and {fetched} fetched")
        };
        assert!(first.contains(&moved), "{log}");
    }
}
