//! `--time`: how long each phase and each pass took, and how much memory the process had needed by
//! then.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::io::Write as _;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use sotrim_passes::Pass;

/// In the order of the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// Reading a root file system, an APK or a linked library.
    Read,
    /// Reading and compiling the inputs of a link, and resolving their symbols.
    Link,
    /// Building the program of a linked library.
    Recover,
    Lift,
    Profile,
    Passes,
    /// The check of meaning.
    Check,
    /// What `--stats` and the table of `sotrim build` add.
    Measure,
    /// Following the passes for the debug information. Writing that is part of `Emit`.
    Debug,
    Emit,
    Verify,
    Write,
}

impl Phase {
    fn name(self) -> &'static str {
        match self {
            Phase::Read => "read",
            Phase::Link => "link",
            Phase::Recover => "recover",
            Phase::Lift => "lift",
            Phase::Profile => "profile",
            Phase::Passes => "passes",
            Phase::Check => "check",
            Phase::Measure => "measure",
            Phase::Debug => "debug",
            Phase::Emit => "emit",
            Phase::Verify => "verify",
            Phase::Write => "write",
        }
    }
}

/// The default one is off, and costs nothing. Its clones add to one table, from any thread.
#[derive(Clone, Debug, Default)]
pub struct Timer(Option<Arc<Mutex<Timings>>>);

#[derive(Debug)]
struct Timings {
    started: Instant,
    phases: BTreeMap<Phase, Timing>,
    passes: BTreeMap<Pass, Timing>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Timing {
    runs: u64,
    time: Duration,
    /// The process's peak when the last run ended.
    peak_kib: Option<u64>,
}

impl Timing {
    fn add(&mut self, time: Duration, peak_kib: Option<u64>) {
        self.runs += 1;
        self.time += time;
        self.peak_kib = self.peak_kib.max(peak_kib);
    }
}

impl Timer {
    pub fn start() -> Timer {
        let timings = Timings {
            started: Instant::now(),
            phases: BTreeMap::new(),
            passes: BTreeMap::new(),
        };
        Timer(Some(Arc::new(Mutex::new(timings))))
    }

    fn timings(&self) -> Option<MutexGuard<'_, Timings>> {
        Some(
            self.0
                .as_ref()?
                .lock()
                .unwrap_or_else(PoisonError::into_inner),
        )
    }

    pub fn time<T>(&self, phase: Phase, work: impl FnOnce() -> T) -> T {
        let started = Instant::now();
        let result = work();
        let time = started.elapsed();
        if let Some(mut timings) = self.timings() {
            timings
                .phases
                .entry(phase)
                .or_default()
                .add(time, peak_kib());
        }
        result
    }

    pub(super) fn add_pass(&self, pass: Pass, time: Duration) {
        let Some(mut timings) = self.timings() else {
            return;
        };
        let peak_kib = peak_kib();
        timings
            .phases
            .entry(Phase::Passes)
            .or_default()
            .add(time, peak_kib);
        timings.passes.entry(pass).or_default().add(time, peak_kib);
    }

    /// Prints the table to standard error, if the timer is on.
    pub fn print(&self) {
        if let Some(timings) = self.timings() {
            // With standard error closed there is nowhere left to say so.
            let _ = std::io::stderr().write_all(timings.table().as_bytes());
        }
    }
}

impl Timings {
    fn table(&self) -> String {
        let mut table = format!(
            "{:16}{:>7}{:>10}{:>10}\n",
            "stage", "runs", "seconds", "peak MiB"
        );
        let mut row = |name: &str, timing: &Timing| {
            let (runs, seconds) = (timing.runs, timing.time.as_secs_f64());
            let peak = timing
                .peak_kib
                .map_or("?".into(), |kib| kib.div_ceil(1024).to_string());
            let _ = writeln!(table, "{name:16}{runs:>7}{seconds:>10.3}{peak:>10}");
        };
        for (&phase, timing) in &self.phases {
            row(phase.name(), timing);
            if phase == Phase::Passes {
                for (pass, timing) in &self.passes {
                    row(&format!("  {}", pass.name()), timing);
                }
            }
        }
        row(
            "total",
            &Timing {
                runs: 1,
                time: self.started.elapsed(),
                peak_kib: peak_kib(),
            },
        );
        table
    }
}

/// The most resident memory that the process has had so far. `None` without `/proc`.
fn peak_kib() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let value = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))?;
    value.trim().strip_suffix("kB")?.trim_end().parse().ok()
}
