//! What is known to be stored in a stack frame.
//!
//! A slot dies when any byte of it is overwritten, and when the stack pointer rises above it: a
//! callee or a signal handler may then use the memory. That includes every slot of a function that
//! leaves by a tail call.

use std::ops::Range;

/// What a stack address is counted from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Area {
    /// A fixed place of the function's entry: its stack pointer then, or its canonical frame
    /// address.
    Entry,
    /// The stack pointer after it was last rounded down.
    Realigned,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot<V> {
    pub area: Area,
    pub offset: i32,
    pub size: u8,
    pub value: V,
}

/// No two of them overlap.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Slots<V>(Vec<Slot<V>>);

impl<V> Default for Slots<V> {
    fn default() -> Self {
        Slots(Vec::new())
    }
}

impl<V> Slots<V> {
    /// Forgetting a slot is always safe, and bounds the work for each instruction.
    const MOST: usize = 256;

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The slot that starts at an address.
    pub fn get(&self, area: Area, offset: i32) -> Option<&Slot<V>> {
        self.0
            .iter()
            .find(|slot| (slot.area, slot.offset) == (area, offset))
    }

    /// In the order in which they were stored.
    pub fn iter(&self) -> impl Iterator<Item = &Slot<V>> {
        self.0.iter()
    }

    pub fn store(&mut self, area: Area, offset: i32, size: u8, value: V) {
        self.overwrite(
            area,
            offset.into()..i64::from(offset) + i64::from(size.max(1)),
        );
        if self.0.len() < Self::MOST {
            self.0.push(Slot {
                area,
                offset,
                size,
                value,
            });
        }
    }

    /// Something unknown is stored in these bytes.
    pub fn overwrite(&mut self, area: Area, bytes: Range<i64>) {
        self.0.retain(|slot| {
            let start = i64::from(slot.offset);
            slot.area != area
                || start + i64::from(slot.size.max(1)) <= bytes.start
                || start >= bytes.end
        });
    }

    /// The stack pointer is at `top`.
    pub fn release_below(&mut self, area: Area, top: i64) {
        self.overwrite(area, i64::MIN..top);
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Lets `update` change the value of each slot, and keeps those for which it says so.
    pub fn retain(&mut self, update: impl FnMut(&mut Slot<V>) -> bool) {
        self.0.retain_mut(update);
    }
}
