//! Sleeps in a method in a module.
mod shop {
    pub struct Shelf;

    impl Shelf {
        #[inline(never)]
        pub fn restock(&self) {
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
    }
}

fn main() {
    shop::Shelf.restock();
}
