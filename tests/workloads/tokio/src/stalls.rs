//! Stalls that people have reported, each with its fix.

use std::time::Instant;

use tokio::sync::oneshot;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use crate::ms;

pub const IMAGES: usize = 12;

#[inline(never)]
fn crunch_numbers(length: u64) {
    let start = Instant::now();
    while start.elapsed() < ms(length) {
        std::hint::spin_loop();
    }
}

async fn ticker() {
    for _ in 0..20 {
        sleep(ms(10)).await;
    }
}

async fn build_report(fixed: bool) {
    sleep(ms(35)).await;
    if fixed {
        spawn_blocking(|| crunch_numbers(150)).await.unwrap();
    } else {
        crunch_numbers(150);
    }
}

pub async fn tick_beside_report(fixed: bool) {
    let (ticks, report) = (tokio::spawn(ticker()), tokio::spawn(build_report(fixed)));
    ticks.await.unwrap();
    report.await.unwrap();
}

async fn answer(question: oneshot::Receiver<()>) {
    question.await.unwrap();
    sleep(ms(200)).await;
}

/// A woken task goes into its waker's own slot, from which idle workers cannot take it.
pub async fn wake_then_spin(fixed: bool) {
    let (ask, question) = oneshot::channel();
    let answered = tokio::spawn(answer(question));
    sleep(ms(20)).await;
    ask.send(()).unwrap();
    if fixed {
        spawn_blocking(|| crunch_numbers(150)).await.unwrap();
    } else {
        crunch_numbers(150);
    }
    answered.await.unwrap();
}

fn resize_image() {
    std::thread::sleep(ms(40));
}

/// The fix is a larger pool.
pub async fn resize_images() {
    for job in [(); IMAGES].map(|()| spawn_blocking(resize_image)) {
        job.await.unwrap();
    }
}
