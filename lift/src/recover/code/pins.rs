//! What must keep its distance from the data because other code does, or may refer to it unseen.

use std::ops::Range;

use sotrim_isa::linked::{CodeRef, Guess, LinkedText, RefKind, RegionId};
use sotrim_isa::{Base, Field};

use super::plt::{PltTarget, PltTargets};
use super::survey::RegionSurvey;

/// Assembly that leads into the middle of another function has that within this many bytes.
const NEAR: u64 = 4096;

impl RegionSurvey {
    /// Keeps in its place what the region `from` may refer to. For an entry of the PLT, a jump to
    /// the new one stays.
    pub(super) fn guess(
        &mut self,
        plt: &PltTargets,
        text: &LinkedText,
        from: RegionId,
        guess: Guess,
    ) {
        const REASON: &str = "code that cannot be followed may refer to it";
        let Some(id) = text.find(guess.to) else {
            if let Some(callee) = self.through_plt(plt, guess.to) {
                self.forwarded.insert(guess.to, callee);
                if let PltTarget::Own(address) = callee
                    && let Some(id) = text.find(address)
                {
                    self.facts[id].is_entered = true;
                }
            } else if guess.is_likely && plt.section_of(guess.to).is_some() {
                self.inside_plt.get_or_insert(guess.to);
            }
            return;
        };
        let (source, target) = (&text.regions[from].range, &text.regions[id]);
        let is_near = (source.start.saturating_sub(NEAR)..source.end + NEAR).contains(&guess.to);
        let is_plausible = match target.fde {
            Some(_) => {
                // A function in ARM state may have been taken for the rest of the one before it.
                let is_untagged = target.is_traced() && target.entry() == target.range.start;
                target.starts_function(guess.to)
                    || (is_untagged && target.has_instruction_at(guess.to))
                    || (is_near && target.has_instruction_at(target.tagged(guess.to)))
            }
            None => is_near || !target.is_blank(),
        };
        if guess.is_likely || is_plausible {
            self.pin(id, REASON);
            // Control may run on through padding.
            if target.is_blank() && id + 1 < text.regions.len() {
                self.pin(id + 1, REASON);
            }
        }
    }

    /// Tracing takes any address of Thumb code for a function's. If the code there seems to go on
    /// from what is before it, the address may be a pointer that lies outside its array.
    pub(super) fn pin_doubtful_entries(&mut self, text: &LinkedText) {
        for (id, region) in text.regions.iter().enumerate().skip(1) {
            let is_label = region.fde.is_some_and(|fde| fde.is_frameless)
                && self.facts[id].is_jumped_to
                && self.facts[id - 1].joins_next;
            let continues =
                is_label || region.starts_in_frame() || text.regions[id - 1].falls_through();
            if region.is_traced() && self.facts[id].is_address_taken && continues {
                self.pin(id, "the address of a label in it is taken");
            }
        }
    }

    /// Pins the regions in `code` that hold an address in a field of less than 32 bits, and what
    /// they name. No thunk can help such a field.
    pub(super) fn pin_short_references(&mut self, text: &LinkedText, code: &[Range<u64>]) {
        let is_short = |found: &&CodeRef| {
            matches!(found.kind, RefKind::Address | RefKind::Access)
                && found.fixup.base == Base::Place
                && matches!(found.fixup.field, Field::A64(_))
        };
        for id in code
            .iter()
            .flat_map(|range| text.overlapping(range.clone()))
        {
            let region = &text.regions[id];
            for found in region
                .scan
                .refs
                .iter()
                .filter(is_short)
                .filter(|it| !region.range.contains(&it.to))
            {
                for end in text.find(found.to).into_iter().chain([id]) {
                    self.pin(end, "an address that it holds would be out of range");
                }
            }
        }
    }

    /// Pinned code may hold data, and what looks like a jump in it may be none. Its bytes are
    /// changed only for a jump to the very start of a function, so what else it seems to lead to is
    /// pinned too. So is all that it is joined with.
    pub(super) fn spread_pins(&mut self, plt: &PltTargets, text: &mut LinkedText) {
        let mut is_done = vec![false; text.regions.len()];
        loop {
            let due: Vec<RegionId> = (0..is_done.len())
                .filter(|&id| self.is_pinned(id) && !is_done[id])
                .collect();
            if due.is_empty() {
                return;
            }
            for id in due {
                is_done[id] = true;
                self.keep_detours(plt, text, id);
                self.spread(text, id);
            }
        }
    }

    /// The writer adds no thunk to pinned code, so its old ways into the other instruction set stay.
    fn keep_detours(&mut self, plt: &PltTargets, text: &mut LinkedText, id: RegionId) {
        for (field, written) in self.detours.remove(&id).unwrap_or_default() {
            for found in text.regions[id]
                .scan
                .refs
                .iter_mut()
                .filter(|found| found.field == field)
            {
                found.kind = RefKind::Unchanged;
            }
            self.guess(plt, text, id, Guess::likely(written));
        }
        if let Some(to) = text.regions[id].scan.veneer {
            self.guess(plt, text, id, Guess::likely(to));
        }
    }

    fn spread(&mut self, text: &LinkedText, id: RegionId) {
        const REASON: &str = "pinned code must stay next to it, or leads into it";
        let joins_next = |id: &RegionId| self.facts[*id].joins_next;
        let first = (0..id)
            .rev()
            .take_while(|id| joins_next(id) && !self.is_pinned(*id))
            .last()
            .unwrap_or(id);
        let after = (id..)
            .take_while(|it| joins_next(it) && !self.is_pinned(it + 1))
            .count();
        let is_inner = |found: &&CodeRef| {
            found.kind.is_call_or_jump()
                && text
                    .at(found.to)
                    .is_some_and(|it| it.fde.is_some() && !it.starts_function(found.to))
        };
        let reached = text.regions[id]
            .scan
            .refs
            .iter()
            .filter(is_inner)
            .filter_map(|found| text.find(found.to));
        for other in (first..=id + after).chain(reached) {
            self.pin(other, REASON);
        }
    }
}
