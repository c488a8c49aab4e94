//! The bytes of settled code, and the public record of where it is.

use rayon::prelude::*;
use sotrim_cfg::{Ref, Target};

use super::{BlockEnding, Item, ItemId, OutputCode, Special, UnitBody};
use crate::addresses::Addresses;
use crate::{BlockExit, Error, Layout, PlacedBlock, Span, Thunk};

impl OutputCode<'_> {
    /// `out` starts at the first code section and ends with the last.
    pub fn write(&self, addresses: &Addresses, mut out: &mut [u8]) -> Result<(), Error> {
        let mut pieces = Vec::with_capacity(self.units.len());
        let mut end = 0;
        let pinned = self.pinned.iter().flat_map(|pinned| pinned.parts());
        let mut cuts = pinned
            .flat_map(|(part, _)| [part.start, part.end])
            .peekable();
        for unit in &self.units {
            // No instruction of the padding may reach into pinned code, or disassemblers go astray.
            while let Some(cut) = cuts.next_if(|&cut| cut <= unit.offset) {
                let (padding, rest) = out.split_at_mut(cut.saturating_sub(end) as usize);
                unit.set.isa().pad(padding);
                (out, end) = (rest, end.max(cut));
            }
            let (padding, rest) = out.split_at_mut((unit.offset - end) as usize);
            let (piece, rest) = rest.split_at_mut(unit.size as usize);
            // The pieces of a section such as `.init` run into each other.
            unit.set.isa().pad(padding);
            pieces.push(piece);
            (out, end) = (rest, unit.offset + unit.size);
        }
        let pieces = pieces.into_par_iter().enumerate().with_min_len(64);
        pieces
            .find_map_first(|(unit, out)| self.write_unit(addresses, unit, out).err())
            .map_or(Ok(()), Err)
    }

    fn write_unit(&self, addresses: &Addresses, unit: usize, out: &mut [u8]) -> Result<(), Error> {
        match self.units[unit].body {
            // Labels may have padding before them.
            UnitBody::Function(_) if self.units[unit].align > 1 => {
                self.units[unit].set.isa().pad(out)
            }
            UnitBody::Function(_) => {}
            UnitBody::Opaque(id) => crate::data::write(addresses, id, out, |index, _| {
                self.fixup_value(addresses, unit, index)
            })?,
            UnitBody::Plt => out[..self.plt.bytes.len()].copy_from_slice(&self.plt.bytes),
        }
        for (index, item) in self.units[unit].items.iter().enumerate() {
            let id = ItemId { unit, index };
            let out = &mut out[item.offset as usize..][..item.len as usize];
            match (item.special(), item.inst().operand()) {
                _ if out.is_empty() => {}
                (None, None) => out.copy_from_slice(&item.inst().op.code),
                (Some(Special::Literal(bytes)), _) => out.copy_from_slice(bytes),
                (Some(Special::Table(table)), _) => {
                    let bytes = self
                        .table_bytes(addresses, id, table)
                        .ok_or(Error::TooLarge("too many cases in a switch"))?;
                    out[..bytes.len()].copy_from_slice(&bytes);
                }
                (_, to) => {
                    let to = to.unwrap_or(Ref::direct(Target::Absolute));
                    let code = self.encode(addresses, id, self.item_value(addresses, id));
                    out.copy_from_slice(&code.map_err(|cause| {
                        self.units[unit]
                            .holder()
                            .field_error(self.program, &to, cause)
                    })?);
                }
            }
        }
        Ok(())
    }

    pub fn record(&self, addresses: &Addresses, layout: &mut Layout) {
        layout.functions = self.program.functions.side_table(None);
        layout.blocks = self.program.blocks.side_table(None);
        layout
            .insts
            .reserve_exact(self.units.iter().map(|unit| unit.own_items).sum());
        for (unit_index, unit) in self.units.iter().enumerate() {
            let address = addresses.code_start + unit.offset;
            let span = |item: &Item| Span {
                address: address + u64::from(item.offset),
                size: item.len.into(),
            };
            if let UnitBody::Function(id) = unit.body {
                layout.functions[id] = Some(Span {
                    address,
                    size: unit.body_size,
                });
            }
            for item in unit.items.iter().filter(|item| item.is_data()) {
                layout.data_in_code.push((span(item), unit.set));
            }
            if unit.is_constant(self.program) {
                layout.data_in_code.push((
                    Span {
                        address,
                        size: unit.body_size,
                    },
                    unit.set,
                ));
            }
            for block in &unit.blocks {
                let count = self.program.blocks[block.id].insts.len();
                let (insts, rest) = unit.items[block.first_item as usize..].split_at(count);
                let exit = match block.ending {
                    BlockEnding::Plain => BlockExit::Plain,
                    BlockEnding::Inverted => BlockExit::Inverted,
                    BlockEnding::Jump => BlockExit::Jump(span(&rest[0])),
                    BlockEnding::Trap => BlockExit::Trap(span(&rest[0])),
                };
                let first = layout.insts.len();
                layout.insts.extend(insts.iter().map(span));
                layout.blocks[block.id] = Some(PlacedBlock {
                    address: addresses.blocks[block.id],
                    insts: first..first + count,
                    exit,
                });
            }
            for (index, item) in unit.items.iter().enumerate().skip(unit.own_items) {
                if item.inst().operand().is_some() {
                    let destination = self.item_value(
                        addresses,
                        ItemId {
                            unit: unit_index,
                            index,
                        },
                    ) as u64;
                    layout.thunks.push(Thunk {
                        span: span(item),
                        set: item.inst().op.set,
                        destination,
                    });
                }
            }
        }
    }
}
