//! Picks, among all that an address stands for, what fits the frames around it.

use rustc_hash::FxHashSet;

use crate::map::{Callee, Index, Kind, Map, Meaning, Range};

#[derive(Clone, Copy)]
pub struct Address {
    pub value: u64,
    pub used: Use,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Use {
    Exact,
    Return,
    /// A return address, unless a signal stopped the code there.
    ReturnOrSignal,
    /// An unwinder has moved a return address back into its call.
    InCall,
}

pub enum Resolved {
    Unknown,
    /// The frame before this one is in a routine, and has told where in the source this one is.
    Site,
    /// More than one if the stack does not tell them apart.
    Frames(Vec<Index>),
}

/// `stack` is innermost first, and has `None` for frames in other modules.
pub fn resolve(map: &Map, stack: &[Option<Address>]) -> Vec<Resolved> {
    let mut ranges = vec![None; stack.len()];
    for (depth, address) in stack.iter().enumerate().rev() {
        let (caller, follows_other_module) =
            (ranges.get(depth + 1).copied().flatten(), depth > 0 && stack[depth - 1].is_none());
        ranges[depth] = address.and_then(|address| locate(map, address, caller, follows_other_module));
    }
    let mut choices: Vec<Vec<&Meaning>> =
        ranges.iter().map(|it| it.iter().flat_map(|it| &it.meanings).collect()).collect();
    let mut is_site = vec![false; stack.len()];
    let calls = |depth: usize| ranges[depth].is_some_and(|range| range.kind == Kind::Call);

    // What a site asks for also binds the routines that its routine calls.
    let mut asked: Option<FxHashSet<u32>> = None;
    for depth in (1..stack.len()).rev() {
        let outer = asked.take();
        if !calls(depth) {
            continue;
        }
        let mut wanted = map.asked_by(choices[depth].iter().copied());
        wanted.retain(|work| outer.as_ref().is_none_or(|it| it.contains(work)));
        if narrow(&mut choices[depth - 1], |inner| inner.work.is_some_and(|work| wanted.contains(&work))) {
            (is_site[depth], asked) = (true, Some(wanted));
        } else {
            let reach = Reach::of(map, choices[depth].iter().copied());
            narrow(&mut choices[depth - 1], |inner| reach.holds(inner));
        }
    }
    // A frame that is known also tells which of its caller's meanings made the call.
    for depth in (1..stack.len()).filter(|&depth| calls(depth) && !is_site[depth]) {
        let callees: FxHashSet<Option<Index>> = choices[depth - 1].iter().map(|callee| callee.function).collect();
        let fits = |caller: &Meaning| {
            let reach = Reach::of(map, [caller]);
            callees.contains(&None)
                || (reach.is_unknown && !callees.is_empty())
                || reach.functions.iter().any(|&function| callees.contains(&Some(function)))
        };
        narrow(&mut choices[depth], fits);
    }

    let finish = |(choices, is_site): (Vec<&Meaning>, bool)| {
        let mut seen = FxHashSet::default();
        let frames: Vec<_> = choices.iter().map(|meaning| meaning.frame).filter(|&frame| seen.insert(frame)).collect();
        match (is_site, frames.is_empty()) {
            (true, _) => Resolved::Site,
            (false, true) => Resolved::Unknown,
            (false, false) => Resolved::Frames(frames),
        }
    };
    choices.into_iter().zip(is_site).map(finish).collect()
}

/// Keeps those that fit, and says whether any did. If none does, the stack has a gap, and all are kept.
fn narrow(choices: &mut Vec<&Meaning>, fits: impl Fn(&Meaning) -> bool) -> bool {
    let fitting: Vec<_> = choices.iter().copied().filter(|meaning| fits(meaning)).collect();
    let any = !fitting.is_empty();
    if any {
        *choices = fitting;
    }
    any
}

fn locate<'a>(map: &'a Map, address: Address, caller: Option<&Range>, follows_other_module: bool) -> Option<&'a Range> {
    let value = address.value & !u64::from(map.address_tag);
    let here = map.range_at(value);
    let call = map.range_at(value.wrapping_sub(1)).filter(|before| before.kind != Kind::Plain);
    match address.used {
        Use::Exact => here,
        Use::InCall if here.is_some_and(|here| here.kind != Kind::Plain) => here,
        // A call that cannot have led to the other module is not what it returns to.
        // Nor is one that merely stands before the code that the caller called.
        Use::ReturnOrSignal if follows_other_module => {
            let is_called = |range: &Range| caller.is_some_and(|caller| surely_enters(map, caller, range));
            call.filter(|it| Reach::of(map, &it.meanings).leaves && (is_called(it) || !here.is_some_and(is_called)))
                .or(here)
        }
        Use::Return | Use::ReturnOrSignal | Use::InCall => call.or(here),
    }
}

fn surely_enters(map: &Map, call: &Range, code: &Range) -> bool {
    let reach = Reach::of(map, &call.meanings);
    let asked = map.asked_by(&call.meanings);
    code.meanings.iter().any(|meaning| match meaning.work {
        Some(work) => asked.contains(&work),
        None => !reach.is_unknown && meaning.function.is_some_and(|function| reach.functions.contains(&function)),
    })
}

/// The functions that can be running in the frame of some calls.
#[derive(Default)]
struct Reach {
    functions: FxHashSet<Index>,
    is_unknown: bool,
    leaves: bool,
}

impl Reach {
    fn of<'a>(map: &Map, calls: impl IntoIterator<Item = &'a Meaning>) -> Reach {
        let (mut reach, mut pending) = (Reach::default(), Vec::new());
        for call in calls {
            match call.callee {
                Callee::Nothing => {}
                Callee::Function(callee) => pending.push(callee),
                Callee::Unknown => reach.is_unknown = true,
            }
        }
        while let Some(index) = pending.pop() {
            let function = &map.functions[index as usize];
            if reach.functions.insert(index) {
                pending.extend(&function.tail_calls);
                reach.is_unknown |= function.jumps_anywhere;
                reach.leaves |= function.jumps_out;
            }
        }
        reach.leaves |= reach.is_unknown;
        reach
    }

    fn holds(&self, meaning: &Meaning) -> bool {
        self.is_unknown || meaning.function.is_none_or(|function| self.functions.contains(&function))
    }
}
