//! Calls into LLVM so that its diagnostics, fatal errors and crashes become messages, and do not
//! end the process.
#![allow(unsafe_code, reason = "this is the edge to LLVM")]

use std::ffi::c_void;
use std::panic::AssertUnwindSafe;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, Once, PoisonError};
use std::thread::{Scope, ScopedJoinHandle};

use inkwell::targets::{InitializationConfig, Target};

use super::shim::{OnText, Text};

/// LLVM recurses over its input. The stack's pages cost nothing until they are used.
const STACK_BYTES: usize = 256 << 20;

#[repr(C)]
struct Diagnostics {
    sink: *mut c_void,
    error: OnText,
    warning: OnText,
}

unsafe extern "C" {
    fn sotrim_catch_faults(on: bool);
    fn sotrim_guard(
        job: unsafe extern "C" fn(*mut c_void),
        data: *mut c_void,
        sink: &Diagnostics,
    ) -> bool;
}

/// Proof that the caller runs under a guard. A call that returns `None` has reported why.
pub struct Llvm(Diagnostics);

#[derive(Default)]
struct Messages {
    errors: Vec<String>,
    warnings: Vec<String>,
}

/// A result with its warnings, or an error.
pub type Guarded<T> = Result<(T, Vec<String>), String>;

impl Llvm {
    /// Reports the error of a call through inkwell.
    pub fn check<T>(&self, result: Result<T, impl ToString>) -> Option<T> {
        // SAFETY: the sink lives as long as `self`, and the text is copied.
        result
            .map_err(|error| unsafe {
                (self.0.error)(self.0.sink, Text::new(error.to_string().as_bytes()))
            })
            .ok()
    }
}

/// Runs `job` under a guard.
///
/// A fatal error leaves `job` without running its destructors, so it must own nothing but memory.
pub fn run<T: Send>(job: impl FnOnce(&Llvm) -> Option<T> + Send) -> Guarded<T> {
    exclusively(|| on_new_thread(job))
}

/// Gives `session` the use of LLVM, whose options and handlers belong to the whole process.
pub fn exclusively<T>(session: impl FnOnce() -> T) -> T {
    static IN_USE: Mutex<()> = Mutex::new(());
    static TARGETS: Once = Once::new();
    let _alone = IN_USE.lock().unwrap_or_else(PoisonError::into_inner);
    TARGETS.call_once(|| {
        for initialize in [
            Target::initialize_aarch64,
            Target::initialize_arm,
            Target::initialize_x86,
        ] {
            initialize(&InitializationConfig::default());
        }
    });
    // SAFETY: the lock keeps others from the handlers, and no other thread of ours is in LLVM at
    // either call.
    unsafe { sotrim_catch_faults(true) };
    let outcome = std::panic::catch_unwind(AssertUnwindSafe(session));
    unsafe { sotrim_catch_faults(false) };
    outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Starts a thread with enough stack for LLVM.
pub fn spawn<'scope, T: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    body: impl FnOnce() -> T + Send + 'scope,
) -> Result<ScopedJoinHandle<'scope, T>, String> {
    let thread = std::thread::Builder::new()
        .stack_size(STACK_BYTES)
        .spawn_scoped(scope, body);
    thread.map_err(|error| format!("cannot start a thread for LLVM: {error}"))
}

pub fn join<T>(thread: ScopedJoinHandle<'_, T>) -> T {
    thread
        .join()
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// As [`run`], for a caller that is inside [`exclusively`].
pub fn on_new_thread<T: Send>(job: impl FnOnce(&Llvm) -> Option<T> + Send) -> Guarded<T> {
    std::thread::scope(|scope| join(spawn(scope, || on_this_thread(job))?))
}

/// Runs `job` as [`on_new_thread`] does for each number below `count`, at most `threads` at a time.
/// It says whether all succeeded, and drops their messages.
pub fn run_each(threads: usize, count: u32, job: impl Fn(u32) + Sync) -> bool {
    let next = AtomicU32::new(0);
    let work = || {
        let numbers = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        numbers.take_while(|&number| number < count).all(|number| {
            let outcome = on_new_thread(|_| {
                job(number);
                Some(())
            });
            outcome.is_ok()
        })
    };
    std::thread::scope(|scope| {
        let others: Vec<_> = (1..threads.min(count as usize))
            .filter_map(|_| spawn(scope, work).ok())
            .collect();
        let own = work();
        others.into_iter().map(join).fold(own, |all, one| all & one)
    })
}

/// As [`on_new_thread`], for a caller that is on a thread from [`spawn`].
pub fn on_this_thread<T>(job: impl FnOnce(&Llvm) -> Option<T>) -> Guarded<T> {
    unsafe extern "C" fn call(data: *mut c_void) {
        unsafe { (*data.cast::<&mut dyn FnMut()>())() }
    }
    unsafe extern "C" fn error(sink: *mut c_void, text: Text) {
        unsafe { (*sink.cast::<Messages>()).errors.push(text.to_line()) }
    }
    unsafe extern "C" fn warning(sink: *mut c_void, text: Text) {
        unsafe { (*sink.cast::<Messages>()).warnings.push(text.to_line()) }
    }

    let mut messages = Messages::default();
    let llvm = Llvm(Diagnostics {
        sink: (&raw mut messages).cast(),
        error,
        warning,
    });
    let (mut job, mut result) = (Some(job), None);
    let mut once: &mut dyn FnMut() = &mut || result = job.take().and_then(|job| job(&llvm));
    // SAFETY: both pointers name locals of the types that their callbacks expect, which outlive the
    // call.
    unsafe { sotrim_guard(call, (&raw mut once).cast(), &llvm.0) };
    // Code generation goes on after an error, and returns an object that is wrong.
    match (messages.errors.into_iter().next(), result) {
        (Some(error), _) => Err(error),
        (None, Some(result)) => Ok((result, messages.warnings)),
        (None, None) => Err("LLVM crashed: the bitcode may be corrupt".into()),
    }
}
