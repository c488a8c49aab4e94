//! Compares the calls of one function in several libraries.

use std::collections::{BTreeMap, BTreeSet};

use super::ROUNDS;
use crate::support::Target;
use crate::trace::{self, Event, IN_LIBRARY, REGISTERS, TraceRecord, Written};

/// What one library did.
pub struct Run<'a> {
    target: &'static Target,
    library: &'a Written<'a>,
    base: u64,
    calls: Vec<&'a [TraceRecord]>,
    /// The numbers of the functions at each address.
    entries: BTreeMap<u64, Vec<u64>>,
    table_entries: BTreeSet<u64>,
}

/// A call out of the library or the end of a run, with the values that go with it, by their names.
struct Observation {
    event: (Event, u64),
    values: BTreeMap<String, Value>,
}

#[derive(Debug, PartialEq, Eq)]
enum Value {
    Described(String),
    /// The address of these functions. There are several if they were folded.
    Entry(Vec<u64>),
}

impl Value {
    fn became(&self, new: &Value) -> bool {
        match (self, new) {
            (Value::Entry(old), Value::Entry(new)) => old.iter().all(|it| new.contains(it)),
            _ => self == new,
        }
    }
}

impl<'a> Run<'a> {
    pub fn new(
        target: &'static Target,
        library: &'a Written<'a>,
        records: &'a [TraceRecord],
    ) -> Run<'a> {
        let calls: Vec<_> = records[1..]
            .chunk_by(|_, next| next.event != Event::Enter)
            .collect();
        let mut entries: BTreeMap<u64, Vec<u64>> = BTreeMap::new();
        for call in calls.iter().step_by(ROUNDS) {
            entries
                .entry(call[0].values[REGISTERS])
                .or_default()
                .push(call[0].detail);
        }
        Run {
            target,
            library,
            base: records[0].detail,
            calls,
            entries,
            table_entries: table_entries(library),
        }
    }

    /// `None` for what a compiler makes only for its own use: a page, the GOT or a label.
    fn value(&self, value: u64) -> Option<Value> {
        if let Some(functions) = self.entries.get(&value) {
            return Some(Value::Entry(functions.clone()));
        }
        let description = self.library.describe(value, self.base);
        let is_page =
            self.library.contains(value.wrapping_sub(self.base)) && value.is_multiple_of(4096);
        (description != IN_LIBRARY && !is_page).then_some(Value::Described(description))
    }

    fn observe(&self, call: usize) -> Vec<Observation> {
        let (mut observations, mut values) = (Vec::new(), BTreeMap::new());
        let word = u64::from(self.library.program.convention().pointer_size);
        for record in &self.calls[call][1..] {
            let mut note =
                |name: String, value| values.extend(self.value(value).map(|it| (name, it)));
            match record.event {
                Event::Store => note(
                    format!("the word at {:#x}", record.detail),
                    record.values[0],
                ),
                Event::Changed => {
                    if let Some((id, offset)) = self.library.object_at(record.detail - self.base)
                        && self.library.program.data[id].contents.size() - offset >= word
                    {
                        note(format!("the word at {id:?}+{offset}"), record.values[0]);
                    }
                }
                event => {
                    let is_call = matches!(event, Event::CallImport | Event::CallPointer);
                    let registers = trace::register_names(self.target)
                        .split(' ')
                        .zip(&record.values);
                    for (name, &value) in registers
                        .filter(|&(name, _)| name != "-" && (is_call || event == Event::Return))
                    {
                        if !self.table_entries.contains(&value) {
                            note(name.into(), value);
                        }
                    }
                    if is_call && *self.target == Target::I686 {
                        note("the first argument".into(), record.values[REGISTERS]);
                    }
                    observations.push(Observation {
                        event: (event, record.detail),
                        values: std::mem::take(&mut values),
                    });
                }
            }
        }
        observations
    }
}

#[derive(Debug, Default)]
pub struct Tally {
    pub calls: usize,
    /// Those that could be compared to their end.
    pub whole_calls: usize,
    returns: usize,
    values: usize,
}

impl Tally {
    /// `runs` are those of the input, the controls and the output.
    pub fn compare(&mut self, runs: &[Run], call: usize) -> Result<(), String> {
        let seen: Vec<Vec<Observation>> = runs.iter().map(|run| run.observe(call)).collect();
        let [input, controls @ .., output] = &seen[..] else {
            panic!("a library was not loaded")
        };
        self.calls += 1;
        for (index, old) in input.iter().enumerate() {
            let again = || controls.iter().map(|control| &control[index]);
            if old.event.0 == Event::TimeOut || again().any(|again| again.event != old.event) {
                return Ok(());
            }
            let (event, new) = (old.event, &output[index]);
            if event != new.event {
                return Err(format!(
                    "event {index} was {event:x?}, and is {:x?}",
                    new.event
                ));
            }
            for (name, value) in &old.values {
                if again().any(|again| again.values.get(name) != Some(value)) {
                    continue;
                }
                self.values += 1;
                if let Some(new) = new.values.get(name).filter(|new| !value.became(new)) {
                    return Err(format!(
                        "at event {index}, {event:x?}, {name} was {value:?}, and is {new:?}"
                    ));
                }
            }
            self.returns += usize::from(event.0 == Event::Return);
        }
        self.whole_calls += 1;
        Ok(())
    }
}

/// What a register may be left with by a jump through one of the library's tables.
fn table_entries(library: &Written) -> BTreeSet<u64> {
    let (mut entries, program) = (BTreeSet::new(), library.program);
    let unit = u64::from(program.arch.inst_set().isa().alignment());
    for (id, table) in program.tables.iter() {
        let Some(placed) = library.layout.tables[id] else {
            continue;
        };
        let cases = table
            .targets
            .iter()
            .filter_map(|&case| library.layout.blocks[case].as_ref());
        entries.extend(cases.map(|case| case.address.wrapping_sub(placed.base) / unit));
    }
    entries
}
