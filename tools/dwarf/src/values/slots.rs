//! Follows a variable's register or stack slot past instructions that have not run yet.

use std::ops::Range;

use smallvec::SmallVec;
use sotrim_isa::{Memory, Reg, RegSet, Step};

use super::edits::{Edit, writes};
use super::stale::Stale;
use crate::original::{Original, SiteId};

/// Where all of a variable is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum VariableHome {
    Register(Reg),
    /// At this distance from the canonical frame address.
    Slot(i64),
}

pub struct ValueTracker<'a> {
    pub(super) original: &'a Original,
    pub(super) edits: Vec<Edit>,
    pub stale: Vec<Stale>,
}

struct FrameStore {
    bytes: Range<i64>,
    source: Option<Reg>,
}

impl FrameStore {
    /// A variable of unknown size may reach up to anywhere.
    fn touches(&self, slot: i64, size: Option<u64>) -> bool {
        self.bytes.end > slot
            && size.is_none_or(|size| self.bytes.start < slot.saturating_add_unsigned(size))
    }
}

impl ValueTracker<'_> {
    /// The distance from the canonical frame address to where `reg` points at a site.
    pub fn offset(&self, site: SiteId, reg: Reg) -> Option<i64> {
        let (convention, offsets) = (
            self.original.program.convention(),
            self.original.sites[site].offsets,
        );
        let known = [
            (convention.stack_pointer, offsets.stack),
            (convention.frame_pointer, offsets.frame),
        ];
        known
            .into_iter()
            .find(|pair| pair.0 == reg)?
            .1
            .map(i64::from)
    }

    /// What a site stores in the frame. `None` if it may store anywhere.
    fn stores(&self, site: SiteId) -> Option<SmallVec<[FrameStore; 2]>> {
        let mut stores = SmallVec::new();
        let Some(op) = self
            .original
            .op(site)
            .filter(|op| op.effects.memory == Memory::Write)
        else {
            return (!self.original.is_call(site)).then_some(stores);
        };
        let mut moved: Option<(Reg, i64)> = None;
        for &step in op.steps() {
            let place = |address: sotrim_isa::Address| {
                let (base, offset) = address.plain()?;
                moved
                    .filter(|moved| moved.0 == base)
                    .map(|moved| moved.1)
                    .or(self.offset(site, base))?
                    .checked_add(offset)
            };
            match step {
                Step::Compute { dst, address, .. } => moved = Some((dst, place(address)?)),
                Step::Store {
                    src,
                    address,
                    size: size @ 1..,
                } => {
                    let start = place(address)?;
                    let source = src.filter(|&src| !op.effects.writes.contains(src));
                    stores.push(FrameStore {
                        bytes: start..start.saturating_add(size.into()),
                        source,
                    });
                }
                Step::Store { .. } => return None,
                _ => {}
            }
        }
        (!stores.is_empty() && !self.edits[site].is_fused && !op.flow.is_call()).then_some(stores)
    }

    pub fn may_store(&self, sites: &[SiteId], slot: i64, size: Option<u64>) -> bool {
        sites.iter().any(|&site| {
            self.stores(site)
                .is_none_or(|all| all.iter().any(|it| it.touches(slot, size)))
        })
    }

    pub fn any_stores(&self, sites: &[SiteId]) -> bool {
        sites
            .iter()
            .any(|&site| self.stores(site).is_none_or(|stores| !stores.is_empty()))
    }

    /// The registers that may differ after `sites`, or after what was removed from among them.
    pub fn written(&self, sites: &[SiteId]) -> RegSet {
        let of_site = |&site: &SiteId| {
            writes(self.original, site) | self.edits[site].extra | self.stale[site].registers
        };
        sites.iter().map(of_site).fold(RegSet::EMPTY, RegSet::union)
    }

    /// Where the value is now that will be in `home` once `pending` have run.
    pub fn trace_back(
        &self,
        mut home: VariableHome,
        size: Option<u64>,
        pending: &[SiteId],
    ) -> Option<VariableHome> {
        for &site in pending.iter().rev() {
            match home {
                VariableHome::Slot(slot) => {
                    let Some(store) = self
                        .stores(site)?
                        .into_iter()
                        .find(|it| it.touches(slot, size))
                    else {
                        continue;
                    };
                    let is_whole =
                        store.bytes.start == slot && store.bytes.end.abs_diff(slot) >= size?;
                    if !is_whole {
                        return None;
                    }
                    home = VariableHome::Register(store.source?);
                }
                VariableHome::Register(reg)
                    if self.edits[site].extra.contains(reg) || self.original.is_call(site) =>
                {
                    return None;
                }
                VariableHome::Register(reg) if writes(self.original, site).contains(reg) => {
                    let [Step::Copy { src, bits, .. }] = self.original.op(site)?.steps()[..] else {
                        return None;
                    };
                    if u64::from(bits / 8) < size? {
                        return None;
                    }
                    home = VariableHome::Register(src);
                }
                VariableHome::Register(_) => {}
            }
            if matches!(home, VariableHome::Register(reg) if self.stale[site].registers.contains(reg))
            {
                return None;
            }
        }
        Some(home)
    }
}
