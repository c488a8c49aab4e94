//! The code that writes the counts, and its way into a program.
//!
//! It is linked on its own and joins the program after lifting. So it changes nothing about how the
//! inputs resolve, and is not counted itself.

use sotrim_cfg::{
    Contents, Data, DataId, Identity, Origin, Placement, Program, Ref, Scope, Symbol, SymbolId,
    Target,
};
use sotrim_isa::Arch;

use crate::format::{FunctionEntry, most_bytes_after_start, record_start};
use crate::key::FunctionKey;

pub const COUNTER_BYTES: u64 = 8;
/// The runtime maps whole pages over the counters, so nothing else may be within a page of them.
const LARGEST_PAGE: u64 = 1 << 16;
const ROUTINE: &str = "sotrim_count";

/// The runtime for a machine, in LLVM's text form.
pub fn runtime_module(arch: Arch) -> String {
    let counting = arch.counting();
    let routine = format!(
        ".text\n.p2align 2\n.globl {ROUTINE}\n.type {ROUTINE}, %function\n{ROUTINE}:{}",
        counting.routine
    );
    let assembly: String = routine
        .lines()
        .map(|line| format!("module asm \"{line}\"\n"))
        .collect();
    format!(
        "target triple = \"{}\"\n{assembly}{}",
        counting.triple,
        writer(arch)
    )
}

fn writer(arch: Arch) -> String {
    include_str!("runtime.ll")
        .replace("iword", &format!("i{}", arch.convention().pointer_bits()))
        .replace("LARGEST_PAGE", &LARGEST_PAGE.to_string())
}

/// The runtime for bitcode that counts by itself, in the array `__sotrim_counters`, with a counter
/// for each block of each of `functions` in turn. It is LLVM's text, without a triple.
pub fn runtime_for_bitcode(arch: Arch, functions: Vec<FunctionKey>) -> String {
    let count: usize = functions.iter().map(|key| key.blocks).sum();
    let entries = functions.into_iter().map(|key| FunctionEntry {
        key,
        uncounted: Vec::new(),
    });
    let start = record_start(&entries.collect::<Vec<_>>());
    let (known, record) = (start.len(), start.len() + most_bytes_after_start(count));
    let start: String = start.iter().map(|byte| format!("\\{byte:02x}")).collect();
    let room = count as u64 * COUNTER_BYTES + 2 * LARGEST_PAGE;
    let data = format!(
        "@room = internal global [{room} x i8] zeroinitializer, align 8
        @__sotrim_counters = hidden alias i64, getelementptr (i8, ptr @room, i32 {LARGEST_PAGE})
        @sotrim_description = internal constant <{{i64, i64, [{known} x i8]}}>
            <{{i64 {count}, i64 {known}, [{known} x i8] c\"{start}\"}}>, align 8
        @sotrim_record = internal global [{record} x i8] zeroinitializer, align 8\n"
    );
    let code = writer(arch).replace("@sotrim_counters", "@__sotrim_counters");
    let code = code.lines().filter(|line| !line.contains(" = external "));
    code.fold(data, |text, line| text + line + "\n")
}

/// The runtime as part of a program.
pub struct Runtime {
    pub routine: Ref,
    counter_count: usize,
    counters: DataId,
    description: DataId,
    record: DataId,
}

impl Runtime {
    pub fn add(program: &mut Program, runtime: &Program, counter_count: usize) -> Runtime {
        let counter_bytes = counter_count as u64 * COUNTER_BYTES + 2 * LARGEST_PAGE;
        let counters = add_data(program, "sotrim_counters", Placement::Zeroed, counter_bytes);
        let description = add_data(program, "sotrim_description", Placement::ReadOnly, 0);
        let record = add_data(program, "sotrim_record", Placement::Zeroed, 0);

        let mut copies = runtime.data.side_table(None);
        for &id in runtime
            .data_order
            .iter()
            .filter(|&&id| runtime.is_loaded(&runtime.data[id]))
        {
            let mut data = Data {
                input: None,
                ..runtime.data[id].clone()
            };
            if let Some(opaque) = &mut data.opaque {
                opaque.origin = Origin::NONE;
            }
            copies[id] = Some(program.data.push(data));
        }
        let moved = |to: Ref| match to.target {
            Target::Data(id) => Ref {
                target: Target::Data(copies[id].expect("what is referred to is listed")),
                ..to
            },
            _ => to,
        };
        let own: Vec<_> = copies.values().iter().flatten().copied().collect();
        for &id in &own {
            let mut data = program.data[id].clone();
            for to in data.references_mut() {
                let Target::Symbol(symbol) = to.target else {
                    *to = moved(*to);
                    continue;
                };
                let symbol = &runtime.symbols[symbol];
                let supplied = [counters, description, record]
                    .into_iter()
                    .find(|&id| program.data[id].name == symbol.name);
                let found = match supplied {
                    Some(id) if id == counters => first_counter(id),
                    Some(id) => Ref::direct(Target::Data(id)),
                    None => import(program, symbol),
                };
                (to.target, to.offset) = (found.target, to.offset + found.offset);
            }
            program.data[id] = data;
        }
        // Its constructor then runs before all others, and its destructor after them.
        program.data_order.splice(0..0, own);

        let routine = runtime
            .symbols
            .values()
            .iter()
            .find(|symbol| *symbol.name == *ROUTINE.as_bytes());
        let routine = moved(
            routine
                .and_then(|symbol| symbol.definition)
                .expect("the runtime defines its routine"),
        );
        Runtime {
            routine,
            counter_count,
            counters,
            description,
            record,
        }
    }

    pub fn counter(&self, number: usize) -> Ref {
        let first = first_counter(self.counters);
        Ref {
            offset: first.offset + number as i64 * COUNTER_BYTES as i64,
            ..first
        }
    }

    /// Tells the runtime how each of its records starts.
    pub fn describe(&self, program: &mut Program, start: Vec<u8>) {
        let record_bytes = start.len() + most_bytes_after_start(self.counter_count);
        program.data[self.record].contents = Contents::Zeros(record_bytes as u64);
        let sizes = [self.counter_count, start.len()].map(|size| (size as u64).to_le_bytes());
        program.data[self.description].contents =
            Contents::Bytes([sizes.as_flattened(), &start].concat());
    }
}

fn first_counter(counters: DataId) -> Ref {
    Ref {
        offset: LARGEST_PAGE as i64,
        ..Ref::direct(Target::Data(counters))
    }
}

fn add_data(program: &mut Program, name: &str, placement: Placement, size: u64) -> DataId {
    let id = program.data.push(Data {
        name: name.into(),
        input: None,
        placement,
        contents: Contents::Zeros(size),
        align: COUNTER_BYTES as u32,
        phase: 0,
        fixups: Vec::new(),
        identity: Identity::Significant,
        retained: false,
        opaque: None,
    });
    program.data_order.push(id);
    id
}

/// What a function of the C library means in `program`, which may import it already or define it.
fn import(program: &mut Program, wanted: &Symbol) -> Ref {
    let is_it = |(_, symbol): &(SymbolId, &Symbol)| {
        symbol.scope != Scope::Local && symbol.name == wanted.name
    };
    let known = program.symbols.iter().find(is_it);
    let id = match known {
        Some((
            _,
            &Symbol {
                scope: Scope::Exported,
                definition: Some(definition),
                ..
            },
        )) => return definition,
        Some((id, _)) => id,
        None => program.symbols.push(wanted.clone()),
    };
    Ref::direct(Target::Symbol(id))
}
