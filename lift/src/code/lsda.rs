//! Reads a function's exception table, to give each call its handler.

use rustc_hash::FxHashMap;
use sotrim_cfg::{Action, Actions, Data, DataFixup, Producer, Program, RawFrame, Ref, Target};
use sotrim_elf::lsda::{CallSiteRecord, LsdaReader};
use sotrim_isa::{Flow, Memory, RegSet, Via};

use super::inst::{CallHandler, DecodedInst};
use super::position::SectionOffset;
use super::reason::OpaqueReason;
use super::unit::{CodeUnit, Coverage};

/// The routines that read gcc's table format, and nothing else of the code.
const PERSONALITIES: [&[u8]; 3] = [
    b"__gxx_personality_v0",
    b"__gcc_personality_v0",
    b"rust_eh_personality",
];

/// More handlers than this for one call are taken for a loop in the table.
const MAX_ACTIONS: usize = 1024;

struct RelocatedLsda<'a> {
    program: &'a Program,
    data: &'a Data,
    records: LsdaReader<'a>,
}

pub fn read(
    program: &Program,
    producer: Producer,
    frame: &RawFrame,
    unit: &mut CodeUnit,
) -> Result<(), OpaqueReason> {
    let Some(personality) = frame.cie.personality else {
        return Ok(());
    };
    if !is_known(program, &personality) {
        return Err(OpaqueReason::Personality);
    }
    let Some(lsda) = frame.lsda else {
        return Ok(());
    };
    call_sites(program, producer, frame, personality, &lsda, unit)
        .ok_or(OpaqueReason::ExceptionTable)
}

fn is_known(program: &Program, personality: &Ref) -> bool {
    if let Target::Symbol(symbol) = personality.target {
        return PERSONALITIES.contains(&&*program.symbols[symbol].name);
    }
    SectionOffset::of(personality).is_some_and(|place| {
        place
            .untagged(program.arch.inst_set())
            .labels(program)
            .iter()
            .any(|label| PERSONALITIES.contains(&&*label.name))
    })
}

fn call_sites(
    program: &Program,
    producer: Producer,
    frame: &RawFrame,
    personality: Ref,
    lsda: &Ref,
    unit: &mut CodeUnit,
) -> Option<()> {
    let place = SectionOffset::of(lsda)?;
    let data = &program.data[place.section];
    let pointer_size = program.convention().pointer_size;
    let records = LsdaReader::parse(
        data.contents.bytes()?,
        place.offset.try_into().ok()?,
        pointer_size,
    )?;
    let table = RelocatedLsda {
        program,
        data,
        records,
    };
    if !table
        .fixups(table.records.call_site_bytes.clone())
        .is_empty()
    {
        return None;
    }

    // LLVM leaves out only the calls that cannot throw. gcc also leaves out those that must end the
    // program.
    let unlisted = if producer == Producer::Llvm {
        CallHandler::Never
    } else {
        unit.actions.push(Actions {
            personality,
            list: Vec::new(),
        });
        CallHandler::Unlisted {
            actions: unit.actions.len() as u32 - 1,
        }
    };
    let frame_end = frame.offset + frame.size;
    set_landing(unit, frame.offset..frame_end, unlisted);

    let mut numbers = FxHashMap::default();
    let (mut covered, mut coverage) = (frame.offset, Coverage::empty());
    for CallSiteRecord {
        start,
        size,
        pad,
        action,
    } in table.records.call_sites()?
    {
        let start = frame.offset.checked_add(start)?;
        let end = start
            .checked_add(size)
            .filter(|&end| covered <= start && end <= frame_end)?;
        if may_fault(program, &unit.insts[unit.indices(covered..start)]) {
            coverage |= Coverage::OMITS_ACCESS;
        }
        covered = end;
        let insts = &unit.insts[unit.indices(start..end)];
        let is_call = |flow| {
            matches!(
                flow,
                Flow::Call | Flow::CallIndirect | Flow::Jump | Flow::JumpIndirect
            )
        };
        if !insts
            .first()
            .into_iter()
            .chain(insts.last())
            .all(|inst| is_call(inst.op.flow))
        {
            coverage |= Coverage::BOUNDED_BY_OTHERS;
        }
        if pad != 0 && may_fault(program, insts) {
            coverage |= Coverage::GUARDS_ACCESS;
        }
        if insts.last().is_some_and(|last| last.end() > end) {
            return None;
        }
        let landing = if pad == 0 {
            CallHandler::Propagate
        } else {
            if let std::collections::hash_map::Entry::Vacant(number) = numbers.entry(action) {
                let list = action.map_or(Some(Vec::new()), |first| table.actions(first))?;
                number.insert(unit.actions.len() as u32);
                unit.actions.push(Actions { personality, list });
            }
            let index = unit.index_at(i64::from(frame.offset) + i64::from(pad))?;
            CallHandler::Pad {
                index: index as u32,
                actions: numbers[&action],
            }
        };
        set_landing(unit, start..end, landing);
    }
    if may_fault(program, &unit.insts[unit.indices(covered..frame_end)]) {
        coverage |= Coverage::OMITS_ACCESS;
    }
    // LLVM lets only calls throw, whatever it is told.
    if producer != Producer::Llvm {
        unit.coverage |= coverage;
    }
    Some(())
}

/// Whether one of `insts` goes through a pointer to what may be no memory at all.
fn may_fault(program: &Program, insts: &[DecodedInst]) -> bool {
    let convention = program.convention();
    let frame = RegSet::of(&[convention.stack_pointer, convention.frame_pointer]);
    insts.iter().any(|inst| {
        let (flow, effects) = (inst.op.flow, inst.op.effects);
        let pointers = effects.reads & convention.general;
        let is_access =
            flow == Flow::Next && effects.memory != Memory::None && inst.operand().is_none();
        is_access && !pointers.is_empty() && !pointers.intersects(frame)
    })
}

fn set_landing(unit: &mut CodeUnit, bytes: std::ops::Range<u32>, landing: CallHandler) {
    let indices = unit.indices(bytes);
    for call in unit.insts[indices]
        .iter_mut()
        .filter(|inst| inst.op.flow.is_call())
    {
        call.set_landing(landing);
    }
}

fn fixups_in(data: &Data, bytes: std::ops::Range<usize>) -> &[DataFixup] {
    let first = |offset| {
        data.fixups
            .partition_point(|fixup| (fixup.offset as usize) < offset)
    };
    &data.fixups[first(bytes.start)..first(bytes.end)]
}

impl<'a> RelocatedLsda<'a> {
    fn fixups(&self, bytes: std::ops::Range<usize>) -> &'a [DataFixup] {
        fixups_in(self.data, bytes)
    }

    fn actions(&self, mut offset: usize) -> Option<Vec<Action>> {
        let mut list = Vec::new();
        while list.len() < MAX_ACTIONS {
            let record = self.records.action(offset)?;
            list.push(match i32::try_from(record.selector).ok()? {
                0 => Action::Cleanup,
                selector @ 1.. => Action::Catch {
                    selector: selector as u32,
                    type_info: self.type_info(selector as u64)?,
                },
                selector => Action::Filter {
                    selector,
                    allowed: self.specification(selector)?,
                },
            });
            match record.next {
                None => return Some(list),
                Some(next) => offset = next,
            }
        }
        None
    }

    fn specification(&self, selector: i32) -> Option<Vec<Ref>> {
        // ARM's specifications hold the types themselves, and their selectors count words.
        if self.program.arch.has_exception_index() {
            let first = self
                .records
                .types_end?
                .checked_add((selector.unsigned_abs() as usize - 1) * 4)?;
            let types = (first..).step_by(4).map(|start| self.type_at(start, 4));
            return types
                .take_while(|entry| *entry != Some(None))
                .map(Option::flatten)
                .collect();
        }
        let (numbers, _) = self.records.specification(selector.into(), MAX_ACTIONS)?;
        numbers
            .into_iter()
            .map(|number| self.type_info(number)?)
            .collect()
    }

    /// The inner `None` is the entry that catches everything.
    fn type_info(&self, number: u64) -> Option<Option<Ref>> {
        let entry = self.records.type_entry(number)?;
        self.type_at(entry.offset, entry.size.into())
    }

    fn type_at(&self, start: usize, size: usize) -> Option<Option<Ref>> {
        // ARM's routines go through the GOT, whatever the encoding says.
        let is_indirect =
            self.records.type_encoding.is_indirect() || self.program.arch.has_exception_index();
        let bytes = self.data.contents.bytes()?.get(start..start + size)?;
        let entry = match self.fixups(start..start + size) {
            [] => return bytes.iter().all(|&byte| byte == 0).then_some(None),
            [fixup] => fixup.to,
            _ => return None,
        };
        Some(Some(match (is_indirect, entry.via) {
            (false, Via::Direct) => entry,
            (true, Via::Got) => Ref {
                via: Via::Direct,
                ..entry
            },
            (true, Via::Direct) => {
                let slot = SectionOffset::of(&entry)?;
                let offset = usize::try_from(slot.offset).ok()?;
                fixups_in(&self.program.data[slot.section], offset..offset + 1)
                    .first()?
                    .to
            }
            _ => return None,
        }))
    }
}
