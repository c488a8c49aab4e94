//! Compiles the parts of a split module on several threads, each as soon as it is cut.
//!
//! Cutting the parts and freeing the merged module take a twentieth of a link, on one thread. The
//! other threads compile meanwhile, and that one's place is taken by one more of them when it is
//! done.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Mutex, PoisonError};

use inkwell::module::Module;

use super::guard::{self, Guarded, Llvm};
use super::settings::PARTS;

/// Takes the bitcode of each part, in order.
pub struct PartQueue {
    sender: Sender<(usize, Vec<u8>)>,
    count: usize,
}

impl PartQueue {
    pub fn push(&mut self, bitcode: Vec<u8>) {
        self.sender
            .send((self.count, bitcode))
            .expect("the receiver outlives the queue");
        self.count += 1;
    }
}

/// Runs `split` as [`guard::run`] does, and `compile` on each part that it queues, with at most
/// `threads` at work. The results of the parts, and their warnings, are in the order of the queue.
pub fn split_and_compile<T: Send, P: Send>(
    threads: usize,
    split: impl FnOnce(&Llvm, &mut PartQueue) -> Option<T> + Send,
    compile: impl Fn(&Llvm, &Module<'_>) -> Option<P> + Sync,
) -> Guarded<(T, Vec<P>)> {
    let (sender, receiver) = channel();
    let receiver = Mutex::new(receiver);
    let work = || compile_queued(&receiver, &compile);
    // The threads are started out here, since a crash in `split` leaves it without joining any.
    guard::exclusively(|| {
        std::thread::scope(|scope| {
            let mut queue = PartQueue { sender, count: 0 };
            let mut workers = Vec::new();
            for _ in 1..threads.min(PARTS as usize + 1) {
                workers.push(guard::spawn(scope, work)?);
            }
            let outcome = guard::on_new_thread(|llvm| split(llvm, &mut queue));
            drop(queue);
            let (result, mut warnings) = outcome?;
            workers.push(guard::spawn(scope, work)?);

            let mut outcomes: Vec<_> = workers.into_iter().flat_map(guard::join).collect();
            outcomes.sort_by_key(|&(number, _)| number);
            let mut parts = Vec::new();
            for (_, outcome) in outcomes {
                let (part, more_warnings) = outcome?;
                parts.push(part);
                warnings.extend(more_warnings);
            }
            Ok(((result, parts), warnings))
        })
    })
}

/// Compiles parts until the queue is closed and empty. A thread on which LLVM has failed takes no
/// more.
fn compile_queued<P>(
    queue: &Mutex<Receiver<(usize, Vec<u8>)>>,
    compile: &impl Fn(&Llvm, &Module<'_>) -> Option<P>,
) -> Vec<(usize, Guarded<P>)> {
    let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).recv();
    let mut outcomes = Vec::new();
    while let Ok((number, bitcode)) = next() {
        let outcome =
            guard::on_this_thread(|llvm| llvm.with_part(&bitcode, |module| compile(llvm, module)));
        let has_failed = outcome.is_err();
        outcomes.push((number, outcome));
        if has_failed {
            break;
        }
    }
    outcomes
}
