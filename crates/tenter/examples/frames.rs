//! A game's frame loop: parallel work in each frame, assets that load behind it, a timer, and an orderly exit.
//!
//! One asset is missing, and the game goes on without it. It ends after 60 frames.

use std::time::Duration;

use tenter::{Error, Executor, Periodic, Pool, Task};

const FRAME: Duration = Duration::from_millis(16);

fn main() -> Result<(), Error> {
    // Loading blocks, so it has a pool of its own and never holds a seat that a frame needs.
    let frame_pool: Pool = Pool::builder().name("frame").build()?;
    let asset_pool: Pool = Pool::builder().name("assets").workers(2).build()?;

    let mut loading: Vec<(&str, Task<Vec<u8>>)> = Vec::new();
    for path in ["Cargo.toml", "missing.png"] {
        loading.push((path, asset_pool.spawn(move || Ok(std::fs::read(path)?))?));
    }
    let autosave: Periodic = Executor::on(&asset_pool).every(20 * FRAME).spawn(|_| println!("saved"))?;

    let mut heights: Vec<f32> = (0..10_000).map(|index| index as f32).collect();
    let (mut peak, mut landed): (f32, usize) = (0.0, 0);
    for frame in 0..60 {
        frame_pool.for_each_mut(&mut heights, |_, chunk| {
            chunk.iter_mut().for_each(|height| *height = (*height - 9.8).max(0.0));
        })?;
        frame_pool.scope(|s| {
            s.submit(|| peak = heights.iter().copied().fold(0.0, f32::max));
            s.submit(|| landed = heights.iter().filter(|&&height| height == 0.0).count());
        })?;

        // Waiting for a task that has finished does not block, and gives its failure as well as its value.
        for (path, task) in loading.extract_if(.., |(_, task)| task.is_finished()) {
            match task.wait() {
                Ok(bytes) => println!("frame {frame}: {path} has {} bytes", bytes.len()),
                Err(error) => println!("frame {frame}: going on without {path}: {error}"),
            }
        }
        std::thread::sleep(FRAME);
    }
    println!("{landed} landed, and the highest is at {peak:.0}");

    autosave.cancel();
    asset_pool.destroy()?; // Waits for a save or a load that is under way.
    frame_pool.destroy()
}
