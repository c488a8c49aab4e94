//! Reads what the driver saw of two libraries, and compares the two.
//!
//! They must make the same stores and the same calls of imports, in the same order, and end in the
//! same way. At each call, return and trap, all general registers must agree but for those that the
//! ABI lends to the linker. Flags and vector registers are not compared.

use sotrim_cfg::{DataId, Marker, Placement, Program};
use sotrim_emit::Layout;

use crate::Checked;
use crate::execution::RunSettings;
use crate::support::Target;

/// These three are as in `driver/main.c`.
pub const REGISTERS: usize = 32;
const STACK_WORDS: usize = 4;
const RECORD_BYTES: usize = 8 * (2 + REGISTERS + STACK_WORDS);

/// In the order of `enum event` in `driver/main.c`, which says what each one's detail is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    Load,
    Enter,
    Store,
    CallImport,
    CallPointer,
    Return,
    Trap,
    Exit,
    Fault,
    GiveUp,
    Missed,
    Thrown,
    TimeOut,
    Changed,
}

impl Event {
    const ALL: [Event; 14] = {
        use Event::*;
        [
            Load,
            Enter,
            Store,
            CallImport,
            CallPointer,
            Return,
            Trap,
            Exit,
            Fault,
            GiveUp,
            Missed,
            Thrown,
            TimeOut,
            Changed,
        ]
    };
}

pub struct TraceRecord {
    pub event: Event,
    pub detail: u64,
    /// The registers, and then the words on the stack. A store has its value in the first.
    pub values: Vec<u64>,
}

pub fn parse(bytes: &[u8]) -> Vec<TraceRecord> {
    let record = |bytes: &[u8]| {
        let words: Vec<u64> = bytes
            .as_chunks()
            .0
            .iter()
            .map(|word| u64::from_le_bytes(*word))
            .collect();
        TraceRecord {
            event: Event::ALL[words[0] as usize],
            detail: words[1],
            values: words[2..].to_vec(),
        }
    };
    bytes.chunks_exact(RECORD_BYTES).map(record).collect()
}

/// In the driver's order. A dash stands for the link register, and for those that a PLT or a thunk
/// may change.
pub fn register_names(target: &Target) -> &'static str {
    match target.machine() {
        "aarch64" => {
            "x0 x1 x2 x3 x4 x5 x6 x7 x8 x9 x10 x11 x12 x13 x14 x15 - - \
             x18 x19 x20 x21 x22 x23 x24 x25 x26 x27 x28 x29 - sp"
        }
        "arm" => "r0 r1 r2 r3 r4 r5 r6 r7 r8 r9 r10 r11 - sp",
        "x86_64" => "rax rcx rdx rbx sp rbp rsi rdi r8 r9 r10 - r12 r13 r14 r15",
        "i386" => "eax ecx edx ebx sp ebp esi edi",
        other => panic!("the driver does not know {other}"),
    }
}

/// A program, and where its parts lie in its library.
pub struct Written<'a> {
    pub program: &'a Program,
    pub layout: Layout,
    /// The objects that are not code, by their addresses.
    objects: Vec<(u64, DataId)>,
}

/// What [`Written::describe`] says of code, and of the linker's own tables.
pub const IN_LIBRARY: &str = "an address in the library";

impl<'a> Written<'a> {
    pub fn new(program: &'a Program, layout: Layout) -> Written<'a> {
        let is_object = |&id: &DataId| {
            let data = &program.data[id];
            let is_template = matches!(
                data.placement,
                Placement::TlsInitialised | Placement::TlsZeroed
            );
            data.opaque.is_none()
                && program.is_loaded(data)
                && data.contents.size() > 0
                && !is_template
        };
        let listed = program.data_order.iter().copied().filter(is_object);
        let mut objects: Vec<_> = listed
            .filter_map(|id| Some((layout.data[id]?, id)))
            .collect();
        objects.sort_unstable();
        Written {
            program,
            layout,
            objects,
        }
    }

    pub fn contains(&self, address: u64) -> bool {
        let end = self.layout.marker(Marker::ImageEnd);
        address < end.expect("every layout has an end")
    }

    /// The object at an address in the library, and the offset into it.
    pub fn object_at(&self, address: u64) -> Option<(DataId, u64)> {
        let count = self.objects.partition_point(|&(start, _)| start <= address);
        let &(start, id) = self.objects[..count].last()?;
        let offset = address - start;
        (offset < self.program.data[id].contents.size()).then_some((id, offset))
    }

    /// What a value means, in words that do not depend on the layout. The library was loaded at
    /// `base`.
    pub fn describe(&self, value: u64, base: u64) -> String {
        let address = value.wrapping_sub(base);
        if !self.contains(address) {
            return format!("{value:#x}");
        }
        let Some((id, offset)) = self.object_at(address) else {
            return IN_LIBRARY.to_owned();
        };
        let data = &self.program.data[id];
        // Constants may be merged or split, so only their contents count.
        match (data.placement, data.contents.bytes()) {
            (Placement::ReadOnly | Placement::String, Some(bytes)) => {
                let rest = &bytes[offset as usize..];
                format!(
                    "the address of \"{}\"",
                    rest[..rest.len().min(4)].escape_ascii()
                )
            }
            _ => format!("the address of {}+{offset}", data.name),
        }
    }
}

/// How many calls there were, and how many ended in each of two ways.
#[derive(Clone, Copy, Debug, Default)]
pub struct Endings {
    pub calls: usize,
    pub returned: usize,
    pub thrown: usize,
}

pub struct Comparison<'a> {
    pub target: &'static Target,
    pub run: &'a RunSettings,
    pub imports: &'a [String],
    pub exports: &'a [String],
    pub before: Written<'a>,
    pub after: Written<'a>,
}

impl Comparison<'_> {
    /// Also returns the watched addresses that control never reached.
    pub fn check(&self, trace: &[u8]) -> Checked<(Endings, Vec<u64>)> {
        let (missed, records): (Vec<_>, Vec<_>) = parse(trace)
            .into_iter()
            .partition(|record| record.event == Event::Missed);
        let second_load = records
            .iter()
            .rposition(|record| record.event == Event::Load);
        let (before, after) = records.split_at(second_load.ok_or("the trace is empty")?);
        let bases = [before[0].detail, after[0].detail];

        // Each call ends with a record of its own, so two traces of different lengths differ before
        // either ends.
        let mut finished = vec![false; self.exports.len()];
        let mut entry = &before[0];
        for (old, new) in before.iter().zip(after).skip(1) {
            if old.event == Event::Enter {
                entry = old;
            }
            if let Some(difference) = self.difference(old, new, bases) {
                let (function, inputs) = (&self.exports[entry.detail as usize], &entry.values[..8]);
                return Err(format!(
                    "`{function}` {difference}\nIts first registers were {inputs:x?}"
                )
                .into());
            }
            if matches!(old.event, Event::Return | Event::Trap | Event::Exit) {
                finished[entry.detail as usize] = true;
            }
        }
        if let Some(index) = finished.iter().position(|finished| !finished)
            && !self.run.is_random
        {
            return Err(format!("`{}` never ran to its end", self.exports[index]).into());
        }
        let count = |event| before.iter().filter(|it| it.event == event).count();
        let endings = Endings {
            calls: count(Event::Enter),
            returned: count(Event::Return),
            thrown: count(Event::Thrown),
        };
        Ok((endings, missed.iter().map(|record| record.detail).collect()))
    }

    fn difference(
        &self,
        old: &TraceRecord,
        new: &TraceRecord,
        [old_base, new_base]: [u64; 2],
    ) -> Option<String> {
        if (old.event, old.detail) != (new.event, new.detail) {
            return Some(format!(
                "{} before, and {} after",
                self.action(old),
                self.action(new)
            ));
        }
        for (index, name) in self.compared_values(old.event) {
            if old.values[index] == new.values[index] {
                continue;
            }
            let was = self.before.describe(old.values[index], old_base);
            let is = self.after.describe(new.values[index], new_base);
            if was != is {
                return Some(format!(
                    "{} with {name} = {was} before, and {is} after",
                    self.action(old)
                ));
            }
        }
        None
    }

    /// The indices and names of the values that must agree at an event.
    fn compared_values(&self, event: Event) -> Vec<(usize, &'static str)> {
        let is_call = matches!(event, Event::CallImport | Event::CallPointer);
        if event == Event::Store {
            return vec![(0, "the value")];
        }
        if !is_call && !matches!(event, Event::Return | Event::Trap) {
            return Vec::new();
        }
        let mut values = Vec::new();
        for (index, name) in register_names(self.target).split(' ').enumerate() {
            let is_ignored = name == "-" || self.run.ignored.iter().any(|ignored| ignored == name);
            // A trap may have been inlined, and then has no return address below it.
            if name == "sp" && event == Event::Trap && self.run.is_random {
                continue;
            }
            // No test may excuse a return that leaves the stack unbalanced.
            if !is_ignored || (name == "sp" && event == Event::Return) {
                values.push((index, name));
            }
        }
        if is_call {
            values.extend(
                (0..self.run.stack_arguments)
                    .map(|word| (REGISTERS + word, "an argument on the stack")),
            );
        }
        values
    }

    fn action(&self, record: &TraceRecord) -> String {
        match record.event {
            Event::Store => format!("stores at {:#x}", record.detail),
            Event::CallImport => format!("calls {}", self.imports[record.detail as usize]),
            Event::CallPointer => format!("calls {:#x}", record.detail),
            Event::Return => "returns".to_owned(),
            Event::Trap => "traps".to_owned(),
            Event::Fault => "faults".to_owned(),
            other => format!("{other:?}"),
        }
    }
}
