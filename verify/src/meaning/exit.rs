//! What a segment was shown to do, and where it leads.

use smallvec::SmallVec;
use sotrim_cfg::BlockId;
use sotrim_isa::RegSet;

use super::facts::Fact;

/// One way through a segment. `T` names a position.
#[derive(Debug)]
pub struct Exit<T> {
    pub transfer: Transfer,
    /// Where the old code ended.
    pub end: BlockId,
    pub targets: SmallVec<[T; 2]>,
    pub outside: Option<Outside>,
    /// Where control goes on each time that it returns, for the calls that both sides have made.
    /// The innermost comes first.
    pub resumes: Vec<Resume<T>>,
    pub facts: Vec<Fact>,
    /// The number that the old code returns here, if it is known.
    pub result: Option<u64>,
}

/// What happens to the registers on the way.
#[derive(Clone, Copy, Debug, Default)]
pub struct Transfer {
    /// The new code uses their values.
    pub used: RegSet,
    /// It only saves them for its caller.
    pub saved: RegSet,
    /// It leaves them alone.
    pub kept: RegSet,
    /// They differ between the two sides at the end.
    pub spoilt: RegSet,
    /// They differ too, but the old code has only a page there, or the address of the GOT.
    pub lost_bases: RegSet,
    /// The callee is not told what the new code has in these. It may save either side's value, and
    /// the two must not then count as different.
    pub stand_ins: RegSet,
    /// The old code changes their values.
    pub changed: RegSet,
    /// The new code does.
    pub changed_after: RegSet,
    /// The part of `changed` that it does not save and restore.
    pub clobbered: RegSet,
}

/// How control passes to code that the model does not show. That code is `private` if it may keep
/// no convention at all.
#[derive(Clone, Copy, Debug)]
pub enum Outside {
    /// To the caller, which may also be in the model.
    Return {
        is_private: bool,
        leaves_flags: bool,
    },
    Callee {
        is_private: bool,
        is_pointer: bool,
        returns: bool,
    },
    /// A signal handler or a tool, which may then let the code go on.
    Observer { is_private: bool, is_trap: bool },
}

#[derive(Debug)]
pub struct Resume<T> {
    pub then: T,
    pub pad: Option<T>,
    /// The registers that the callee must give back, and has not touched yet.
    pub preserved: RegSet,
    /// Those that the caller has saved for its own caller.
    pub saved: RegSet,
    /// Where the address of the GOT is, unless the callee clobbers it.
    pub restored: Box<[Fact]>,
}

impl<T> Exit<T> {
    pub fn map<U>(self, mut name: impl FnMut(T) -> U) -> Exit<U> {
        let targets = self.targets.into_iter().map(&mut name).collect();
        let resumes = self.resumes.into_iter().map(|resume| Resume {
            then: name(resume.then),
            pad: resume.pad.map(&mut name),
            preserved: resume.preserved,
            saved: resume.saved,
            restored: resume.restored,
        });
        Exit {
            transfer: self.transfer,
            end: self.end,
            targets,
            outside: self.outside,
            resumes: resumes.collect(),
            facts: self.facts,
            result: self.result,
        }
    }

    pub fn successors(&self) -> impl Iterator<Item = &T> {
        let resumed = self
            .resumes
            .iter()
            .flat_map(|it| [&it.then].into_iter().chain(&it.pad));
        self.targets.iter().chain(resumed)
    }
}

/// A block that code outside the model may enter, on each side.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Entry {
    pub before: BlockId,
    pub after: BlockId,
    /// Opaque code names it, and may keep no convention.
    pub is_private: bool,
}
