//! Picks, among all that an address stands for, what fits the frames around it.

use rustc_hash::FxHashSet;

use crate::map::{AddressMap, Attribution, MapCallee, MapIndex, MapRange, RangeKind};

#[derive(Clone, Copy)]
pub struct StackAddress {
    pub value: u64,
    pub used: AddressUse,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AddressUse {
    Exact,
    Return,
    /// A return address, unless a signal stopped the code there.
    ReturnOrSignal,
    /// An unwinder has moved a return address back into its call.
    InCall,
}

pub enum Resolved {
    Unknown,
    /// It calls outlined code, whose own frame already shows this place in the source.
    Site,
    /// More than one if the stack does not tell them apart. With how far past the frame's
    /// [original](crate::map::MapFrame::original) the address is, in code that moved as a whole.
    Frames(Vec<MapIndex>, u64),
}

/// `stack` is innermost first, and has `None` for frames in other modules.
pub fn resolve(map: &AddressMap, stack: &[Option<StackAddress>]) -> Vec<Resolved> {
    let mut ranges = vec![None; stack.len()];
    for (depth, address) in stack.iter().enumerate().rev() {
        let (caller, follows_other_module) = (
            ranges.get(depth + 1).copied().flatten(),
            depth > 0 && stack[depth - 1].is_none(),
        );
        ranges[depth] =
            address.and_then(|address| locate(map, address, caller, follows_other_module));
    }
    let mut choices: Vec<Vec<&Attribution>> = ranges
        .iter()
        .map(|it| it.iter().flat_map(|it| &it.meanings).collect())
        .collect();
    let mut is_site = vec![false; stack.len()];
    let calls = |depth: usize| ranges[depth].is_some_and(|range| range.kind == RangeKind::Call);

    // What a site asks for also binds the routines that its routine calls.
    let mut asked: Option<FxHashSet<u32>> = None;
    for depth in (1..stack.len()).rev() {
        let outer = asked.take();
        if !calls(depth) {
            continue;
        }
        let mut wanted = map.asked_by(choices[depth].iter().copied());
        wanted.retain(|work| outer.as_ref().is_none_or(|it| it.contains(work)));
        if narrow(&mut choices[depth - 1], |inner| {
            inner.work.is_some_and(|work| wanted.contains(&work))
        }) {
            (is_site[depth], asked) = (true, Some(wanted));
        } else {
            let reach = ReachableFunctions::of(map, choices[depth].iter().copied());
            narrow(&mut choices[depth - 1], |inner| reach.holds(inner));
        }
    }
    // A frame that is known also tells which of its caller's meanings made the call.
    for depth in (1..stack.len()).filter(|&depth| calls(depth) && !is_site[depth]) {
        let callees: FxHashSet<Option<MapIndex>> = choices[depth - 1]
            .iter()
            .map(|callee| callee.function)
            .collect();
        let fits = |caller: &Attribution| {
            let reach = ReachableFunctions::of(map, [caller]);
            callees.contains(&None)
                || (reach.is_unknown && !callees.is_empty())
                || reach
                    .functions
                    .iter()
                    .any(|&function| callees.contains(&Some(function)))
        };
        narrow(&mut choices[depth], fits);
    }

    let past_start = |depth: usize| {
        let (range, address) = (ranges[depth]?, stack[depth]?);
        let is_return = !matches!(address.used, AddressUse::Exact | AddressUse::InCall);
        let value = (address.value & !u64::from(map.address_tag)).checked_sub(is_return.into())?;
        value
            .checked_sub(range.address)
            .filter(|_| range.kind == RangeKind::Opaque)
    };
    let finish = |(depth, (choices, is_site)): (usize, (Vec<&Attribution>, bool))| {
        let (mut seen, mut frames) = (FxHashSet::default(), Vec::new());
        for meaning in choices {
            if seen.insert(meaning.frame) {
                frames.push(meaning.frame);
            }
        }
        match (is_site, frames.is_empty()) {
            (true, _) => Resolved::Site,
            (false, true) => Resolved::Unknown,
            (false, false) => Resolved::Frames(frames, past_start(depth).unwrap_or(0)),
        }
    };
    choices
        .into_iter()
        .zip(is_site)
        .enumerate()
        .map(finish)
        .collect()
}

/// Keeps those that fit, and says whether any did. If none does, the stack has a gap, and all are
/// kept.
fn narrow(choices: &mut Vec<&Attribution>, fits: impl Fn(&Attribution) -> bool) -> bool {
    let fitting: Vec<_> = choices
        .iter()
        .copied()
        .filter(|meaning| fits(meaning))
        .collect();
    let any = !fitting.is_empty();
    if any {
        *choices = fitting;
    }
    any
}

fn locate<'a>(
    map: &'a AddressMap,
    address: StackAddress,
    caller: Option<&MapRange>,
    follows_other_module: bool,
) -> Option<&'a MapRange> {
    let value = address.value & !u64::from(map.address_tag);
    let here = map.range_at(value);
    let call = map
        .range_at(value.wrapping_sub(1))
        .filter(|before| before.kind != RangeKind::Plain);
    match address.used {
        AddressUse::Exact => here,
        AddressUse::InCall if here.is_some_and(|here| here.kind != RangeKind::Plain) => here,
        // The frame inside this one is in another module, so it is either a callee or a signal
        // handler. The address is a return address only if the call before it can leave the
        // library, and is not known to be in the wrong function.
        AddressUse::ReturnOrSignal if follows_other_module => {
            let is_called =
                |range: &MapRange| caller.is_some_and(|caller| surely_enters(map, caller, range));
            call.filter(|it| {
                ReachableFunctions::of(map, &it.meanings).leaves
                    && (is_called(it) || !here.is_some_and(is_called))
            })
            .or(here)
        }
        AddressUse::Return | AddressUse::ReturnOrSignal | AddressUse::InCall => call.or(here),
    }
}

fn surely_enters(map: &AddressMap, call: &MapRange, code: &MapRange) -> bool {
    let reach = ReachableFunctions::of(map, &call.meanings);
    let asked = map.asked_by(&call.meanings);
    code.meanings.iter().any(|meaning| match meaning.work {
        Some(work) => asked.contains(&work),
        None => {
            !reach.is_unknown
                && meaning
                    .function
                    .is_some_and(|function| reach.functions.contains(&function))
        }
    })
}

/// The functions that can be running in the frame of some calls.
#[derive(Default)]
struct ReachableFunctions {
    functions: FxHashSet<MapIndex>,
    is_unknown: bool,
    leaves: bool,
}

impl ReachableFunctions {
    fn of<'a>(
        map: &AddressMap,
        calls: impl IntoIterator<Item = &'a Attribution>,
    ) -> ReachableFunctions {
        let (mut reach, mut pending) = (ReachableFunctions::default(), Vec::new());
        for call in calls {
            match call.callee {
                MapCallee::Nothing => {}
                MapCallee::Function(callee) => pending.push(callee),
                MapCallee::Unknown => reach.is_unknown = true,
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

    fn holds(&self, meaning: &Attribution) -> bool {
        self.is_unknown
            || meaning
                .function
                .is_none_or(|function| self.functions.contains(&function))
    }
}
