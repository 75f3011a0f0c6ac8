//! Tokio programs with known answers: `workloads SCENARIO current|multi [ARGUMENT]`.
//! With `main-` before its name, a scenario is the future of `block_on` and not a spawned task.

mod stalls;

use std::future::Future;
use std::io::{Read, Write};
use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::stream::{FuturesUnordered, StreamExt};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{mpsc, oneshot, Mutex, Semaphore};
use tokio::time::sleep;

const DELAYS: [u64; 5] = [8, 12, 70, 15, 9];
const NAPS: [u64; 5] = [30, 50, 150, 70, 31];
static CALLS_DONE: AtomicUsize = AtomicUsize::new(0);

fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

fn start_backend(delay: u64) -> SocketAddr {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let serve = move || {
        let (mut stream, _) = listener.accept().unwrap();
        stream.read_exact(&mut [0]).unwrap();
        std::thread::sleep(ms(delay));
        // The slowest stays the slowest, however busy the machine is.
        while delay == 70 && CALLS_DONE.load(Ordering::Relaxed) < DELAYS.len() - 1 {
            std::thread::sleep(ms(20));
        }
        stream.write_all(b"!").unwrap();
    };
    let thread = std::thread::Builder::new().name(format!("backend-{delay}ms"));
    thread.spawn(serve).unwrap();
    address
}

async fn read_reply(stream: &mut TcpStream) {
    stream.read_exact(&mut [0]).await.unwrap(); // awaits the reply
}

async fn call_backend(address: SocketAddr) {
    let mut stream = TcpStream::connect(address).await.unwrap();
    stream.write_all(b"?").await.unwrap();
    read_reply(&mut stream).await; // awaits read_reply
    CALLS_DONE.fetch_add(1, Ordering::Relaxed);
}

async fn fan_out() {
    let calls = DELAYS.map(|delay| tokio::spawn(call_backend(start_backend(delay))));
    for call in calls {
        call.await.unwrap();
    }
}

#[cfg(feature = "macros")]
async fn fan_out_join() {
    let [a, b, c, d, e] = DELAYS.map(start_backend).map(call_backend);
    tokio::join!(a, b, c, d, e);
}

async fn fan_out_join_all() {
    futures_util::future::join_all(DELAYS.map(start_backend).map(call_backend)).await;
}

async fn fan_out_unordered() {
    let calls = DELAYS.map(start_backend).map(call_backend);
    calls
        .into_iter()
        .collect::<FuturesUnordered<_>>()
        .count()
        .await;
}

async fn hold_mutex(mutex: Arc<Mutex<()>>, taken: oneshot::Sender<()>) {
    let _guard = mutex.lock().await;
    taken.send(()).unwrap();
    sleep(ms(150)).await;
}

async fn want_mutex() {
    let (mutex, (taken, is_taken)) = (Arc::new(Mutex::new(())), oneshot::channel());
    tokio::spawn(hold_mutex(mutex.clone(), taken));
    is_taken.await.unwrap();
    drop(mutex.lock().await);
}

async fn hold_permit(semaphore: Arc<Semaphore>, taken: oneshot::Sender<()>) {
    let _permit = semaphore.acquire().await.unwrap();
    taken.send(()).unwrap();
    sleep(ms(150)).await;
}

async fn want_permit() {
    let (semaphore, (taken, is_taken)) = (Arc::new(Semaphore::new(1)), oneshot::channel());
    tokio::spawn(hold_permit(semaphore.clone(), taken));
    is_taken.await.unwrap();
    drop(semaphore.acquire().await.unwrap());
}

async fn block_the_loop() {
    let start = Instant::now();
    while start.elapsed() < ms(200) {
        std::hint::spin_loop();
    }
}

async fn oversleep() {
    tokio::spawn(block_the_loop());
    sleep(ms(30)).await;
}

async fn produce(sender: mpsc::Sender<u8>) {
    sleep(ms(100)).await;
    sender.send(1).await.unwrap();
}

async fn consume() {
    let (sender, mut receiver) = mpsc::channel(1);
    tokio::spawn(produce(sender));
    receiver.recv().await.unwrap();
}

async fn drain(mut receiver: mpsc::Receiver<u8>) {
    sleep(ms(100)).await;
    while receiver.recv().await.is_some() {}
}

async fn overfill() {
    let (sender, receiver) = mpsc::channel(1);
    tokio::spawn(drain(receiver));
    for item in 0..2 {
        sender.send(item).await.unwrap();
    }
}

fn slow_job() {
    std::thread::sleep(ms(60));
}

async fn offload() {
    let jobs = [(); 2].map(|()| tokio::task::spawn_blocking(slow_job));
    for job in jobs {
        job.await.unwrap();
    }
}

async fn nap(length: u64) {
    sleep(ms(length)).await;
}

#[cfg(feature = "macros")]
async fn naps_join() {
    let [a, b, c, d, e] = NAPS.map(nap);
    tokio::join!(a, b, c, d, e);
}

async fn naps_join_all() {
    futures_util::future::join_all(NAPS.map(nap)).await;
}

async fn naps_unordered() {
    NAPS.map(nap)
        .into_iter()
        .collect::<FuturesUnordered<_>>()
        .count()
        .await;
}

async fn sleep_forever() {
    sleep(Duration::from_secs(3600)).await;
}

async fn cancel() {
    let victim = tokio::spawn(sleep_forever());
    sleep(ms(20)).await;
    victim.abort();
    assert!(victim.await.unwrap_err().is_cancelled());
    for _ in 0..3 {
        tokio::task::yield_now().await;
    }
    sleep(ms(100)).await;
}

async fn echo(mut requests: mpsc::UnboundedReceiver<u32>, replies: mpsc::UnboundedSender<u32>) {
    while let Some(number) = requests.recv().await {
        replies.send(number).unwrap();
    }
}

async fn ping_pong(rounds: u32) {
    let (requests, their_requests) = mpsc::unbounded_channel();
    let (their_replies, mut replies) = mpsc::unbounded_channel();
    tokio::spawn(echo(their_requests, their_replies));
    let start = Instant::now();
    for round in 0..rounds {
        requests.send(round).unwrap();
        assert_eq!(replies.recv().await, Some(round));
    }
    println!(
        "hand_off_ns {}",
        start.elapsed().as_nanos() / (2 * rounds as u128)
    );
}

async fn tick() {
    sleep(ms(5)).await;
}

async fn keep_ticking() {
    println!("ready 0");
    loop {
        tokio::spawn(tick()).await.unwrap();
    }
}

fn spawned(runtime: &Runtime, future: impl Future<Output = ()> + Send + 'static) {
    let task = runtime.spawn(future);
    runtime.block_on(task).unwrap();
}

fn run(runtime: &Runtime, scenario: &str, argument: &str) {
    let fixed = argument == "fixed";
    match scenario {
        "fan-out" => spawned(runtime, fan_out()),
        #[cfg(feature = "macros")]
        "join" => spawned(runtime, fan_out_join()),
        "join-all" => spawned(runtime, fan_out_join_all()),
        "unordered" => spawned(runtime, fan_out_unordered()),
        #[cfg(feature = "macros")]
        "naps-join" => spawned(runtime, naps_join()),
        "naps-join-all" => spawned(runtime, naps_join_all()),
        "naps-unordered" => spawned(runtime, naps_unordered()),
        "mutex" => spawned(runtime, want_mutex()),
        "semaphore" => spawned(runtime, want_permit()),
        "overdue" => spawned(runtime, oversleep()),
        "channel" => spawned(runtime, consume()),
        "full-channel" => spawned(runtime, overfill()),
        "blocking" => spawned(runtime, offload()),
        "cancel" => spawned(runtime, cancel()),
        "ping-pong" => spawned(runtime, ping_pong(argument.parse().unwrap())),
        "ticking" => spawned(runtime, keep_ticking()),
        "blocked-ticker" => spawned(runtime, stalls::tick_beside_report(fixed)),
        "wake-then-spin" => spawned(runtime, stalls::wake_then_spin(fixed)),
        "small-pool" => spawned(runtime, stalls::resize_images()),
        "main-fan-out" => runtime.block_on(fan_out()),
        "main-join-all" => runtime.block_on(fan_out_join_all()),
        "main-naps" => runtime.block_on(naps_join_all()),
        "main-mutex" => runtime.block_on(want_mutex()),
        _ => panic!("no scenario {scenario}"),
    }
}

fn main() {
    let arguments: Vec<String> = std::env::args().collect();
    let (scenario, argument) = (&*arguments[1], arguments.get(3).map_or("", |word| word));
    let mut builder = match arguments[2].as_str() {
        "current" => Builder::new_current_thread(),
        _ => Builder::new_multi_thread(),
    };
    // One worker makes a blocked loop certain, and one blocking thread makes jobs queue.
    let (workers, pool) = match (scenario, argument) {
        ("overdue" | "blocked-ticker", _) => (1, 1),
        ("small-pool", "fixed") => (2, stalls::IMAGES),
        ("small-pool", _) => (2, 2),
        _ => (2, 1),
    };
    builder.worker_threads(workers).max_blocking_threads(pool);
    run(&builder.enable_all().build().unwrap(), scenario, argument);
}
