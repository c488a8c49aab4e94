//! Panics through frames that have destructors, and catches them before they reach C.

use std::sync::atomic::{AtomicI32, Ordering};

static DROPS: AtomicI32 = AtomicI32::new(0);

struct Guard(Vec<i32>);

impl Drop for Guard {
    fn drop(&mut self) {
        DROPS.fetch_add(1, Ordering::SeqCst);
    }
}

#[inline(never)]
fn descend(depth: u32, index: usize) -> i32 {
    let guard = Guard(vec![10, 20, 30]);
    if depth == 0 { guard.0[index] } else { descend(depth - 1, index) }
}

#[unsafe(no_mangle)]
pub extern "C" fn look_up(index: usize) -> i32 {
    std::panic::catch_unwind(|| descend(3, index)).unwrap_or(-1)
}

#[unsafe(no_mangle)]
pub extern "C" fn look_up_in_thread(index: usize) -> i32 {
    std::thread::spawn(move || descend(3, index)).join().unwrap_or(-1)
}

#[unsafe(no_mangle)]
pub extern "C" fn drops() -> i32 {
    DROPS.load(Ordering::SeqCst)
}

#[test]
fn a_bad_index_is_an_error() {
    assert_eq!([look_up(1), look_up(3)], [20, -1]);
}
