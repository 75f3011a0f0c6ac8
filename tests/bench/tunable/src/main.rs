//! As tests/workloads/tunable.c, with Tokio's tasks: tunable SCENE [PART PERCENT].
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Mutex;

fn tuned(part: &str, ms: u64) -> Duration {
    let words: Vec<String> = std::env::args().collect();
    let percent = match words.get(2) {
        Some(name) if name == part => words[3].parse().unwrap(),
        _ => 100,
    };
    Duration::from_micros(ms * 10 * percent)
}

#[inline(never)]
async fn pricing() {
    tokio::time::sleep(tuned("pricing", 480)).await;
}

#[inline(never)]
async fn other_call(ms: u64) {
    tokio::time::sleep(tuned("other_call", ms)).await;
}

async fn fan_out() {
    let mut calls = vec![tokio::spawn(pricing())];
    calls.extend([40, 80, 240, 60].map(|ms| tokio::spawn(other_call(ms))));
    for call in calls {
        call.await.unwrap();
    }
    other_call(80).await;
}

#[inline(never)]
async fn writer(lock: Arc<Mutex<()>>) {
    for _ in 0..4 {
        let _held = lock.lock().await;
        tokio::time::sleep(tuned("writer", 40)).await;
    }
}

#[inline(never)]
async fn reader(lock: Arc<Mutex<()>>) {
    for _ in 0..4 {
        let _held = lock.lock().await;
        tokio::time::sleep(tuned("reader", 20)).await;
    }
}

async fn lock() {
    let lock = Arc::new(Mutex::new(()));
    let mut tasks = Vec::new();
    for _ in 0..2 {
        tasks.push(tokio::spawn(writer(lock.clone())));
        tasks.push(tokio::spawn(reader(lock.clone())));
    }
    for task in tasks {
        task.await.unwrap();
    }
}

fn main() {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .enable_time()
        .build()
        .unwrap();
    match std::env::args().nth(1).as_deref() {
        Some("fan_out") => runtime.block_on(fan_out()),
        Some("lock") => runtime.block_on(lock()),
        _ => std::process::exit(2),
    }
}
