//! A trait's method and a generic function, for --span.
use std::{thread::sleep, time::Duration};

trait Priced {
    fn total(&self) -> u64;
}

struct Cart(u64);

impl Priced for Cart {
    #[inline(never)]
    fn total(&self) -> u64 {
        sleep(Duration::from_millis(self.0));
        self.0
    }
}

#[inline(never)]
fn check_out<T: Priced>(order: &T) -> u64 {
    order.total() + order.total()
}

fn main() {
    println!("total {}", check_out(&Cart(5)));
}
