//! What the user could do to make a file smaller, and what each step would save.

use std::cmp::Reverse;
use std::collections::HashSet;

use object::elf;
use sotrim_elf::file::{RelocationTable, SymbolEntry};
use sotrim_elf::packing::relr;

use super::elf::ReportedFile;
use crate::{Advice, AdviceKind, SectionSize};

/// Less is not worth a line.
const LEAST_BYTES: u64 = 256;
const PLT_ENTRY_BYTES: u64 = 16;

/// Largest first.
pub fn advise(elf: &ReportedFile, sections: &[SectionSize]) -> Vec<Advice> {
    let in_sections = |is_wanted: fn(&str) -> bool| -> u64 {
        let wanted = sections.iter().filter(|section| is_wanted(&section.name));
        wanted.map(|section| section.bytes).sum()
    };
    let mut advice = exports(elf);
    advice.extend(relocations(elf));
    advice.push(Advice {
        kind: AdviceKind::Padding,
        bytes: in_sections(|name| name == "[padding]"),
        text: "Padding: link with -z noseparate-code and the device's own -z max-page-size, or \
               run sotrim shrink --page-size."
            .into(),
    });
    advice.push(Advice {
        kind: AdviceKind::DebugSections,
        bytes: in_sections(|name| {
            [".debug", ".zdebug", ".symtab", ".strtab"]
                .iter()
                .any(|it| name.starts_with(it))
        }),
        text: "Debug sections and the symbol table: pass -s, and keep them with --debug-file."
            .into(),
    });
    advice.retain(|item| item.bytes >= LEAST_BYTES);
    advice.sort_by_key(|item| Reverse(item.bytes));
    advice
}

fn is_jni_entry(symbol: &SymbolEntry) -> bool {
    ["Java_", "JNI_On"]
        .iter()
        .any(|start| symbol.name.starts_with(start.as_bytes()))
}

/// A user of an inline function or a template compiles its own copy. The rest goes by convention.
fn looks_internal(symbol: &SymbolEntry) -> bool {
    let has = |part: &[u8]| symbol.name.windows(part.len()).any(|it| it == part);
    match symbol.name {
        [b'_', b'Z', ..] => {
            (symbol.is_weak() && symbol.kind == elf::STT_FUNC)
                || has(b"8internal")
                || has(b"6detail")
        }
        name => name.starts_with(b"_"),
    }
}

fn exports(elf: &ReportedFile) -> Vec<Advice> {
    let file = &elf.file;
    let symbols = file.loaded_symbols().unwrap_or_default();
    let slots = file.relocations(RelocationTable::Plt).unwrap_or_default();
    let has_slot: HashSet<u32> = slots.iter().map(|slot| slot.symbol).collect();
    let tables = [
        (elf::DT_GNU_HASH, 4),
        (elf::DT_HASH, 4),
        (elf::DT_VERSYM, 2),
    ];
    let in_tables = tables.iter().filter(|(tag, _)| file.tag(*tag).is_some());
    let entry = file.class.symbol_size() + in_tables.map(|(_, bytes)| bytes).sum::<u64>();
    let slot = relocation_size(elf, RelocationTable::Plt) + file.class.word + PLT_ENTRY_BYTES;

    let is_jni = symbols.iter().any(|it| it.is_defined() && is_jni_entry(it));
    let (mut internal, mut others) = ((0, 0), (0, 0));
    for (symbol, index) in symbols.iter().zip(0..) {
        let is_export = symbol.is_defined() && !symbol.is_local() && symbol.section != elf::SHN_ABS;
        if is_export && !is_jni_entry(symbol) {
            let (count, bytes) = if looks_internal(symbol) {
                &mut internal
            } else {
                &mut others
            };
            *count += 1;
            *bytes += entry + symbol.name.len() as u64 + 1;
            *bytes += if has_slot.contains(&index) { slot } else { 0 };
        }
    }
    let which = match is_jni {
        true => "that Java does not call: hide them with a version script, unless native code does",
        false => "of the library's own: a version script can hide those that no user needs",
    };
    vec![
        Advice {
            kind: AdviceKind::InternalExports,
            bytes: internal.1,
            text: format!(
                "{} exports that are inline, templates or internal: hide them with a version script.",
                internal.0
            ),
        },
        Advice {
            kind: AdviceKind::Exports,
            bytes: others.1,
            text: format!("{} exports {which}.", others.0),
        },
    ]
}

fn relocation_size(elf: &ReportedFile, table: RelocationTable) -> u64 {
    elf.file.class.word * if elf.file.has_addends(table) { 3 } else { 2 }
}

fn relocations(elf: &ReportedFile) -> Option<Advice> {
    let (file, relative) = (&elf.file, elf.arch()?.loader().relocations.relative);
    let (mut addresses, mut plain_bytes) = (Vec::new(), 0);
    for table in [RelocationTable::Rel, RelocationTable::Rela] {
        for entry in file.relocations(table).ok()? {
            if entry.number == relative && entry.address.is_multiple_of(file.class.word) {
                addresses.push(entry.address);
                plain_bytes += relocation_size(elf, table);
            }
        }
    }
    let count = addresses.len();
    addresses.sort_unstable();
    addresses.dedup();
    Some(Advice {
        kind: AdviceKind::Relocations,
        bytes: plain_bytes.saturating_sub(relr::pack(file.class, addresses).len() as u64),
        text: format!(
            "{count} relative relocations: pack them with -z pack-relative-relocs, or with sotrim \
             shrink --loader."
        ),
    })
}
