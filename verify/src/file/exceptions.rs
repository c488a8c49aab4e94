//! Exception tables, read as a personality routine reads them.

use std::ops::Range;

use gimli::{DwEhPe, Pointer, Reader as _};
use sotrim_cfg::{Action, Handler, Ref, Target};
use sotrim_isa::{Base, Via};

use crate::file::CheckResult;
use crate::file::loaded::{LoadedFile, Reader};
use crate::file::machine::FieldValue;
use crate::file::values::Checker;

pub struct FoundLsda<'f> {
    file: &'f LoadedFile<'f>,
    personality: Pointer,
    /// The end of the type table, and the encoding of its entries.
    types: Option<(u64, DwEhPe)>,
    sites: Vec<FoundCallSite>,
    actions: u64,
}

struct FoundCallSite {
    range: Range<u64>,
    pad: Option<u64>,
    /// One more than the first record's offset.
    action: u64,
}

/// A number in the encoding's format.
pub fn number(reader: &mut Reader, encoding: DwEhPe, pointer_size: u8) -> CheckResult<u64> {
    Ok(match encoding.format() {
        gimli::DW_EH_PE_absptr => reader.read_address(pointer_size)?,
        gimli::DW_EH_PE_uleb128 => reader.read_uleb128()?,
        gimli::DW_EH_PE_udata2 => reader.read_u16()?.into(),
        gimli::DW_EH_PE_udata4 => reader.read_u32()?.into(),
        gimli::DW_EH_PE_udata8 | gimli::DW_EH_PE_sdata8 => reader.read_u64()?,
        gimli::DW_EH_PE_sleb128 => reader.read_sleb128()? as u64,
        gimli::DW_EH_PE_sdata2 => reader.read_i16()? as u64,
        gimli::DW_EH_PE_sdata4 => reader.read_i32()? as u64,
        _ => return Err(format!("unknown encoding {:#x}", encoding.0).into()),
    })
}

/// A reader that knows its address.
struct LsdaCursor<'f> {
    file: &'f LoadedFile<'f>,
    reader: Reader<'f>,
    end: u64,
}

impl<'f> LsdaCursor<'f> {
    fn new(file: &'f LoadedFile<'f>, address: u64) -> CheckResult<LsdaCursor<'f>> {
        let reader = file.reader(address)?;
        Ok(LsdaCursor {
            file,
            reader,
            end: address + reader.len() as u64,
        })
    }

    fn address(&self) -> u64 {
        self.end - self.reader.len() as u64
    }

    fn encoding(&mut self) -> CheckResult<Option<DwEhPe>> {
        let encoding = DwEhPe(self.reader.read_u8()?);
        Ok(if encoding.is_absent() {
            None
        } else {
            Some(encoding)
        })
    }

    fn number(&mut self, encoding: DwEhPe) -> CheckResult<u64> {
        number(&mut self.reader, encoding, self.file.pointer_size() as u8)
    }

    /// The end of something whose length comes next.
    fn extent(&mut self) -> CheckResult<u64> {
        let length = self.reader.read_uleb128()?;
        Ok(self.address().wrapping_add(length))
    }

    fn pointer(&mut self, encoding: DwEhPe) -> CheckResult<Option<Pointer>> {
        let (place, stored) = (self.address(), self.number(encoding)?);
        if stored == 0 {
            return Ok(None);
        }
        require!(
            encoding.application() == gimli::DW_EH_PE_pcrel,
            "a pointer does not count from its own place"
        );
        let address = place.wrapping_add(stored) & self.file.pointer_mask();
        Ok(Some(if encoding.is_indirect() {
            Pointer::Indirect(address)
        } else {
            Pointer::Direct(address)
        }))
    }
}

impl<'f> FoundLsda<'f> {
    /// `start` is the first address of the frame description.
    pub fn read(
        file: &'f LoadedFile<'f>,
        address: u64,
        start: u64,
        personality: Pointer,
    ) -> CheckResult<Self> {
        let mut cursor = LsdaCursor::new(file, address)?;
        let pads = match cursor.encoding()? {
            Some(encoding) => cursor
                .pointer(encoding)?
                .ok_or("landing pads count from zero")?
                .direct()?,
            None => start,
        };
        let types = match cursor.encoding()? {
            Some(encoding) => Some((cursor.extent()?, encoding)),
            None => None,
        };
        let encoding = cursor.encoding()?.ok_or("call sites have no encoding")?;
        let (actions, mut sites) = (cursor.extent()?, Vec::<FoundCallSite>::new());
        while cursor.address() < actions {
            let from = start.wrapping_add(cursor.number(encoding)?);
            let range = from..from.wrapping_add(cursor.number(encoding)?);
            let pad = match cursor.number(encoding)? {
                0 => None,
                offset => Some(pads.wrapping_add(offset) & file.pointer_mask()),
            };
            require!(
                sites.last().is_none_or(|last| last.range.end <= from),
                "call sites are out of order"
            );
            sites.push(FoundCallSite {
                range,
                pad,
                action: cursor.reader.read_uleb128()?,
            });
        }
        Ok(FoundLsda {
            file,
            personality,
            types,
            sites,
            actions,
        })
    }

    fn site(&self, address: u64) -> Option<&FoundCallSite> {
        let site = self
            .sites
            .get(self.sites.partition_point(|site| site.range.end <= address));
        site.filter(|site| site.range.contains(&address))
    }

    /// The selectors of a call site's actions, stopping after `most`.
    fn selectors(&self, site: &FoundCallSite, most: usize) -> CheckResult<Vec<i64>> {
        let (mut next, mut all) = (
            site.action
                .checked_sub(1)
                .map(|offset| self.actions.wrapping_add(offset)),
            Vec::new(),
        );
        while let Some(record) = next
            && all.len() < most
        {
            let mut cursor = LsdaCursor::new(self.file, record)?;
            all.push(cursor.reader.read_sleb128()?);
            let (place, step) = (cursor.address(), cursor.reader.read_sleb128()?);
            next = (step != 0).then(|| place.wrapping_add_signed(step));
        }
        Ok(all)
    }

    fn type_info(&self, index: u64) -> CheckResult<Option<Pointer>> {
        let (end, encoding) = self.types.ok_or("there is no type table")?;
        let size = match encoding.format() {
            gimli::DW_EH_PE_absptr => self.file.pointer_size(),
            gimli::DW_EH_PE_udata2 | gimli::DW_EH_PE_sdata2 => 2,
            gimli::DW_EH_PE_udata4 | gimli::DW_EH_PE_sdata4 => 4,
            gimli::DW_EH_PE_udata8 | gimli::DW_EH_PE_sdata8 => 8,
            _ => return Err("types have no fixed size".into()),
        };
        LsdaCursor::new(self.file, end.wrapping_sub(index.wrapping_mul(size)))?.pointer(encoding)
    }
}

impl Checker<'_> {
    pub fn points_to(
        &self,
        found: Option<Pointer>,
        expected: Option<Ref>,
        what: &str,
    ) -> CheckResult {
        let checked = match (found, expected) {
            (None, None) => Ok(()),
            (Some(Pointer::Indirect(slot)), Some(to)) => {
                self.holds_address(slot, to.target, to.offset)
            }
            // ARM's tables call the personality routine, perhaps through the PLT.
            (
                Some(Pointer::Direct(address)),
                Some(
                    to @ Ref {
                        target: Target::Symbol(_),
                        ..
                    },
                ),
            ) if self.program.arch.has_exception_index() => self.matches(
                FieldValue::Destination(address),
                &Ref {
                    via: Via::Call,
                    ..to
                },
                Base::Place,
            ),
            (Some(Pointer::Direct(address)), Some(to))
                if address == self.address(to.target, to.offset)? =>
            {
                Ok(())
            }
            _ => Err(format!("the file has {found:x?}").into()),
        };
        checked.map_err(|fault| format!("its {what} is wrong: {}", fault.0).into())
    }

    /// `address` is the call's last byte.
    pub fn handler(
        &self,
        handler: Handler,
        address: u64,
        table: Option<&FoundLsda>,
    ) -> CheckResult {
        let site = table.and_then(|table| table.site(address));
        let Some(actions) = handler.actions() else {
            let passes = table.is_none() || site.is_some_and(|site| site.pad.is_none());
            require!(
                passes || handler == Handler::Never,
                "an exception does not pass through it"
            );
            return Ok(());
        };
        let (table, actions) = (
            table.ok_or("it has no exception table")?,
            &self.program.actions[actions],
        );
        self.points_to(
            Some(table.personality),
            Some(actions.personality),
            "personality",
        )?;
        let Some(pad) = handler.pad() else {
            require!(site.is_none(), "it has a call site, but must have none");
            return Ok(());
        };
        let (site, pad) = (site.ok_or("it has no call site")?, self.block(pad)?.address);
        require!(
            site.pad == Some(pad),
            "exceptions land at {:x?}, not at {pad:#x}",
            site.pad
        );
        let selector = |action: &Action| match *action {
            Action::Cleanup => 0,
            Action::Catch { selector, .. } => i64::from(selector),
            Action::Filter { selector, .. } => i64::from(selector),
        };
        let expected: Vec<_> = actions.list.iter().map(selector).collect();
        let found = table.selectors(site, expected.len() + 2)?;
        let only_cleans = |selectors: &[i64]| matches!(selectors, [] | [0]);
        require!(
            found == expected || only_cleans(&found) && only_cleans(&expected),
            "its selectors are {found:?}, not {expected:?}"
        );
        actions
            .list
            .iter()
            .try_for_each(|action| self.types(table, action))
    }

    fn types(&self, table: &FoundLsda, action: &Action) -> CheckResult {
        match action {
            Action::Cleanup => Ok(()),
            Action::Catch {
                selector,
                type_info,
            } => self.points_to(
                table.type_info((*selector).into())?,
                *type_info,
                "caught type",
            ),
            // ARM's specifications hold the types themselves, and their selectors count words.
            Action::Filter { selector, allowed } if self.program.arch.has_exception_index() => {
                let mut types = allowed
                    .iter()
                    .copied()
                    .map(Some)
                    .chain([None])
                    .zip(!*selector as u64..);
                types.try_for_each(|(to, word)| {
                    self.points_to(table.type_info(word.wrapping_neg())?, to, "allowed type")
                })
            }
            Action::Filter { selector, allowed } => {
                let (end, _) = table.types.ok_or("there is no type table")?;
                let mut reader = self
                    .file
                    .reader(end.wrapping_add_signed(-i64::from(*selector) - 1))?;
                for &to in allowed {
                    let index = reader.read_uleb128()?;
                    require!(index != 0, "its exception specification is too short");
                    self.points_to(table.type_info(index)?, Some(to), "allowed type")?;
                }
                require!(
                    reader.read_uleb128()? == 0,
                    "its exception specification is too long"
                );
                Ok(())
            }
        }
    }
}
