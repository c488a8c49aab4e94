//! What can be checked of a library. No check counts instructions over all of it, since equal code
//! may be shared.

use std::cell::OnceCell;

use crate::support::{Compiler, LIBRARY, Listing, Sandbox, execute, words};

/// As for [`crate::support::Instruction::is`].
pub type Pattern = &'static str;

#[derive(Debug)]
pub enum Effect {
    /// The program succeeds with these arguments, and prints the same for each link.
    Probe(&'static str),
    /// No instruction matches.
    Never(Pattern),
    /// Some instructions match, and right after each come these.
    Followed(Pattern, &'static [Pattern]),
    /// Some instructions match, and right before each come these.
    Preceded(Pattern, &'static [Pattern]),
    /// Each export of the family begins with these.
    Begins(&'static str, &'static [Pattern]),
    /// Right before each export of the family lie these.
    Prefixed(&'static str, &'static [Pattern]),
    /// Each export of the family reaches at least so many instructions that match.
    Reaches(&'static str, usize, Pattern),
    /// `llvm-readelf` prints this of the notes and segments.
    Header(&'static str),
    /// One of the checks in `shapes.rs`.
    Shape(fn(&Listing) -> Result<(), String>),
}

/// The library in one folder of a sandbox.
pub struct Built<'a> {
    sandbox: &'a Sandbox,
    folder: &'a str,
    compiler: Compiler,
    listing: OnceCell<Listing>,
}

impl<'a> Built<'a> {
    pub fn new(sandbox: &'a Sandbox, folder: &'a str, compiler: Compiler) -> Built<'a> {
        Built {
            sandbox,
            folder,
            compiler,
            listing: OnceCell::new(),
        }
    }

    pub fn run(&self, args: &str) -> Result<String, String> {
        let outcome = execute(
            self.sandbox
                .runner("program", self.folder)
                .args(words(args)),
        );
        match outcome.code {
            Some(0) => Ok(outcome.stdout),
            code => Err(format!(
                "the program exits with {code:?}: {}",
                outcome.stderr
            )),
        }
    }

    fn library(&self) -> String {
        format!("{}/{LIBRARY}", self.folder)
    }

    fn listing(&self) -> &Listing {
        self.listing.get_or_init(|| {
            let mut listing = self.sandbox.disassemble(&self.library());
            if self.compiler == Compiler::Gcc {
                drop_got_returns(&mut listing);
            }
            listing
        })
    }
}

/// gcc does not harden the routines that find i386's GOT, and sotrim's own stand in for those.
fn drop_got_returns(listing: &mut Listing) {
    let ends_sotrims = |&index: &usize| {
        index >= 3 && listing.has_at(index - 3, &["call 0x*", "pop e*", "lea e*, [e* + 0x*]"])
    };
    let returns = listing.find("ret").into_iter().filter(ends_sotrims);
    let addresses: Vec<u64> = returns
        .map(|index| listing.instructions[index].address)
        .collect();
    listing.instructions.retain(|it| {
        !it.symbol.starts_with("__x86.get_pc_thunk") && !addresses.contains(&it.address)
    });
}

impl Effect {
    /// Returns what a probe printed, or why the effect does not hold.
    pub fn check(&self, built: &Built) -> Result<String, String> {
        match *self {
            Effect::Probe(args) => built.run(args),
            Effect::Header(text) => {
                let printed = built.sandbox.tool(&format!(
                    "llvm-readelf-22 --notes --segments {}",
                    built.library()
                ));
                if printed.contains(text) {
                    Ok(String::new())
                } else {
                    Err("it is missing".into())
                }
            }
            _ => self.check_code(built.listing()).map(|()| String::new()),
        }
    }

    fn check_code(&self, listing: &Listing) -> Result<(), String> {
        let is_after = |index: usize, run: &[Pattern]| {
            index >= run.len() && listing.has_at(index - run.len(), run)
        };
        match *self {
            Effect::Never(pattern) => match listing.find(pattern).first() {
                Some(&index) => Err(format!("there is {}", listing.instructions[index])),
                None => Ok(()),
            },
            Effect::Followed(pattern, run) => each(listing, &listing.find(pattern), |at| {
                listing.has_at(at + 1, run)
            }),
            Effect::Preceded(pattern, run) => {
                each(listing, &listing.find(pattern), |at| is_after(at, run))
            }
            Effect::Begins(family, run) => each(listing, &listing.entries(family), |at| {
                listing.has_at(at, run)
            }),
            Effect::Prefixed(family, run) => {
                each(listing, &listing.entries(family), |at| is_after(at, run))
            }
            Effect::Reaches(family, count, pattern) => {
                each(listing, &listing.entries(family), |at| {
                    listing
                        .reachable(at)
                        .iter()
                        .filter(|instruction| instruction.is(pattern))
                        .count()
                        >= count
                })
            }
            Effect::Shape(check) => check(listing),
            Effect::Probe(_) | Effect::Header(_) => unreachable!("{self:?} is not about the code"),
        }
    }
}

/// Succeeds if there are `sites`, and `holds` is true of the index of each.
pub fn each(
    listing: &Listing,
    sites: &[usize],
    holds: impl Fn(usize) -> bool,
) -> Result<(), String> {
    let bare: Vec<usize> = sites
        .iter()
        .copied()
        .filter(|&index| !holds(index))
        .collect();
    match bare.first() {
        Some(&first) => Err(format!(
            "not at {} of {} places, as {}",
            bare.len(),
            sites.len(),
            listing.instructions[first]
        )),
        None if sites.is_empty() => Err("there is no such place".into()),
        None => Ok(()),
    }
}
