//! Keeps code where an earlier version of the file had it, so that a binary patch stays small.
//!
//! When one function grows, every call across it changes, and sharing code makes many such calls.
//! So the file is laid out once, [`matching`] finds where the earlier version has each piece of it,
//! [`packing`] chooses which pieces stay there, and the file is laid out again.
//!
//! Only order and padding change, and neither carries meaning. A wrong guess costs bytes in the
//! patch, and nothing else.

mod matching;
mod packing;

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{LayoutUnit, OutputCode, UnitBody};
use crate::PreviousCode;
use crate::addresses::Addresses;
use crate::sections::SectionRole;
use matching::Match;

/// A jump grows when its target moves away, and pushes what follows off its place. So after this
/// many layouts, each further one only moves aside what is in the way.
const FREE_TRIALS: usize = 2;
const MOST_TRIALS: usize = 8;

#[derive(Clone, Copy)]
pub struct Guide<'a> {
    pub previous: &'a PreviousCode,
    /// How many layouts came before this one.
    pub trial: usize,
}

/// For each unit of `.text` and the PLT, its rank in the order and the offset of its chain.
pub struct Anchors(FxHashMap<UnitBody, (usize, u64)>);

/// Units that run into each other, and so move as one.
struct Chain {
    units: Range<usize>,
    offset: u64,
    size: u64,
}

fn is_movable(unit: &LayoutUnit) -> bool {
    unit.role == SectionRole::Text || unit.body == UnitBody::Plt
}

impl Anchors {
    /// Puts the PLT among the units of `.text`, and all of them in their order.
    pub(super) fn arrange(&self, units: &mut [LayoutUnit]) {
        for unit in units.iter_mut() {
            unit.role = SectionRole::Text;
            unit.anchor = self.0[&unit.body].1;
        }
        units.sort_by_key(|unit| self.0[&unit.body].0);
    }
}

impl OutputCode<'_> {
    /// `bytes` are the code as it is laid out now. `None` if that layout is to stand.
    pub fn anchors(&self, guide: Guide, addresses: &Addresses, bytes: &[u8]) -> Option<Anchors> {
        let movable = self.units.iter().take_while(|it| is_movable(it)).count();
        let (mut chains, mut first) = (Vec::new(), 0);
        for units in self.units[..movable].chunk_by(|unit, _| unit.open_ended) {
            let (offset, last) = (units[0].offset, &units[units.len() - 1]);
            chains.push(Chain {
                units: first..first + units.len(),
                offset,
                size: last.offset + last.size - offset,
            });
            first += units.len();
        }
        let anchor = |chain: &Chain| self.units[chain.units.start].anchor;
        let is_repair = guide.trial >= FREE_TRIALS;
        let is_in_place = |chain: &Chain| chain.offset == anchor(chain);
        if guide.trial == MOST_TRIALS || (is_repair && chains.iter().all(is_in_place)) {
            return None;
        }
        let mut matches = matching::find(self, &chains, addresses, bytes, &guide.previous.bytes);
        if is_repair {
            for (found, chain) in matches.iter_mut().zip(&chains) {
                let old_offset = anchor(chain);
                let worth = found
                    .filter(|it| it.old_offset == old_offset)
                    .map_or(0, |it| it.worth);
                *found = Some(Match {
                    old_offset,
                    worth: worth + 1,
                });
            }
        }
        let offsets = packing::place(self, &chains, &matches);

        let mut order: Vec<usize> = (0..chains.len()).collect();
        order.sort_by_key(|&chain| offsets[chain]);
        let mut places = FxHashMap::default();
        for chain in order {
            for unit in &self.units[chains[chain].units.clone()] {
                places.insert(unit.body, (places.len(), offsets[chain]));
            }
        }
        Some(Anchors(places))
    }
}
