//! Tokio programs with known answers: `workloads SCENARIO [current|multi] [ARGUMENT]`.

use std::io::{Read, Write};
use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::stream::{FuturesUnordered, StreamExt};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::{mpsc, oneshot, Mutex, Semaphore};
use tokio::time::sleep;

const DELAYS: [u64; 5] = [8, 12, 70, 15, 9];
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

async fn nap_together() {
    DELAYS
        .map(nap)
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
        "hand_off {}",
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

async fn run(scenario: &str, argument: Option<&String>) {
    let task = match scenario {
        "fan-out" => tokio::spawn(fan_out()),
        "join" => tokio::spawn(fan_out_join()),
        "join-all" => tokio::spawn(fan_out_join_all()),
        "unordered" => tokio::spawn(fan_out_unordered()),
        "naps" => tokio::spawn(nap_together()),
        "mutex" => tokio::spawn(want_mutex()),
        "semaphore" => tokio::spawn(want_permit()),
        "overdue" => tokio::spawn(oversleep()),
        "channel" => tokio::spawn(consume()),
        "blocking" => tokio::spawn(offload()),
        "cancel" => tokio::spawn(cancel()),
        "ping-pong" => tokio::spawn(ping_pong(argument.unwrap().parse().unwrap())),
        "ticking" => tokio::spawn(keep_ticking()),
        "main-fan-out" => return fan_out().await,
        "main-mutex" => return want_mutex().await,
        _ => panic!("no scenario {scenario}"),
    };
    task.await.unwrap();
}

fn main() {
    let arguments: Vec<String> = std::env::args().collect();
    let mut builder = match arguments[2].as_str() {
        "current" => tokio::runtime::Builder::new_current_thread(),
        _ => tokio::runtime::Builder::new_multi_thread(),
    };
    // One worker makes a blocked loop certain, and one blocking thread makes jobs queue.
    let workers = if arguments[1] == "overdue" { 1 } else { 2 };
    builder.worker_threads(workers).max_blocking_threads(1);
    let runtime = builder.enable_all().build().unwrap();
    runtime.block_on(run(&arguments[1], arguments.get(3)));
}
