//! Two collisions on each of Rust's locks, and then a wait that never ends.
use std::sync::{mpsc, Mutex, RwLock};
use std::{fs, thread, time::Duration};

static STD_MUTEX: Mutex<()> = Mutex::new(());
static STD_RWLOCK: RwLock<()> = RwLock::new(());
static STD_STUCK: Mutex<()> = Mutex::new(());
static LOT_MUTEX: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
static LOT_RWLOCK: parking_lot::RwLock<()> = parking_lot::RwLock::new(());

fn start_blocked(run: fn()) -> thread::JoinHandle<()> {
    let (sender, receiver) = mpsc::channel();
    let handle = thread::spawn(move || {
        let own = fs::canonicalize("/proc/thread-self").unwrap();
        sender.send(own).unwrap();
        run();
    });
    let folder = receiver.recv().unwrap();
    let says = |file, text| {
        let contents = fs::read_to_string(folder.join(file)).unwrap();
        contents.contains(text)
    };
    while !says("stat", ") S") || says("syscall", "running") {
        thread::sleep(Duration::from_millis(1));
    }
    handle
}

fn collide<Guard>(guard: Guard, waiters: [fn(); 2]) {
    let handles = waiters.map(start_blocked);
    drop(guard);
    for handle in handles {
        handle.join().unwrap();
    }
}

fn main() {
    collide(STD_MUTEX.lock(), [|| drop(STD_MUTEX.lock()); 2]);
    collide(
        STD_RWLOCK.write(),
        [|| drop(STD_RWLOCK.read()), || drop(STD_RWLOCK.write())],
    );
    collide(LOT_MUTEX.lock(), [|| drop(LOT_MUTEX.lock()); 2]);
    collide(
        LOT_RWLOCK.write(),
        [|| drop(LOT_RWLOCK.read()), || drop(LOT_RWLOCK.write())],
    );
    std::mem::forget(STD_STUCK.lock());
    start_blocked(|| drop(STD_STUCK.lock()));
    thread::sleep(Duration::from_millis(50));
}
