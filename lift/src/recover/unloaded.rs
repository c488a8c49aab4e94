//! The notes, and the sections that are not loaded. Tools read them, so they stay unless they would
//! be false.

use object::elf;
use sotrim_cfg::{Contents, DataFixup, NamedSection, Placement};
use sotrim_elf::encoding::little_endian;
use sotrim_isa::Base;

use crate::recover::error::{Attempt, require};
use crate::recover::model::{CodeIs, Model, data, word};
use crate::recover::read::{InputLibrary, LinkedSection, notes};

/// Marks a library whose code was lifted, and so is no longer as a compiler wrote it.
pub const MARK: &[u8] = b".sotrim";

/// The starts of names. `strip` removes these too.
const DEBUG: [&str; 4] = [".debug", ".zdebug_", ".stab", ".gdb_index"];
/// These lead to a description of the code at its old addresses, or are one.
const ABOUT_OLD_CODE: [&str; 5] = [
    ".note.gnu.build-id",
    ".gnu_debuglink",
    ".gnu_debugaltlink",
    ".gnu_debugdata",
    ".gnu.build.attributes",
];
/// These hold no addresses, whatever their bytes look like.
const PLAIN: [&str; 13] = [
    ".comment",
    ".rustc",
    ".dep-v0",
    "__llvm_cov",
    "__llvm_prf_names",
    ".llvmbc",
    ".llvmcmd",
    ".llvm.lto",
    ".GCC.command.line",
    ".gnu.warning",
    ".ARM.attributes",
    ".BTF",
    ".ctf",
];
/// A reader maps the file from the start of a page at best.
const MOST_ALIGNMENT: u64 = 1 << 12;

fn is_among(section: &LinkedSection, names: &[&str]) -> bool {
    names
        .iter()
        .any(|name| section.name.starts_with(name.as_bytes()))
}

/// Symbols, what refers to them or to other sections by number, and debug information.
fn is_stripped(section: &LinkedSection) -> bool {
    section.is_linked || section.kind == elf::SHT_STRTAB || is_among(section, &DEBUG)
}

/// Whether a section that passes to the output has what may be the address of code or data, which
/// nothing would mend.
pub fn may_hold_addresses(library: &InputLibrary, section: &LinkedSection) -> bool {
    let is_known = section.name == notes::PROBES
        || is_among(section, &PLAIN)
        || is_among(section, &ABOUT_OLD_CODE);
    if section.is_loaded() || is_known || is_stripped(section) {
        return false;
    }
    let loaded = &library.sections[..library.sections.partition_point(LinkedSection::is_loaded)];
    let is_address = |field: &[u8]| {
        let address = little_endian(field);
        let holder = loaded[..loaded.partition_point(|it| it.address <= address)].last();
        holder.is_some_and(|it| {
            matches!(it.kind, elf::SHT_PROGBITS | elf::SHT_NOBITS) && address <= it.range().end
        })
    };
    let holds =
        |bytes: &[u8]| bytes.windows(8).any(is_address) || bytes.chunks_exact(4).any(is_address);
    match notes::parse(section) {
        Some(notes) if section.kind == elf::SHT_NOTE => {
            notes.iter().any(|note| holds(note.contents))
        }
        _ => section.flags & elf::SHF_COMPRESSED.0 != 0 || holds(section.bytes),
    }
}

pub fn add(model: &mut Model) -> Attempt<()> {
    let is_lifted = model.code == CodeIs::Lifted;
    let (mut stripped, mut outdated) = (Vec::new(), Vec::new());
    for section in model
        .library
        .sections
        .iter()
        .filter(|it| it.kind == elf::SHT_NOTE || !it.is_loaded())
    {
        let name = section.name.escape_ascii().to_string();
        require!(
            !section.is_loaded() || notes::can_move(section),
            "its note {name} may hold addresses"
        );
        match section.name {
            notes::PROPERTIES if section.is_loaded() => {
                model.rigid().property_note = section.bytes.to_vec()
            }
            b".shstrtab" | b".strtab" => {}
            b".symtab" | b".gnu_debugdata" if model.library.is_to_be_stripped => {
                stripped.push(name)
            }
            // These are written anew.
            b".symtab" => {}
            b".gnu_debugdata" if is_lifted => {}
            notes::BUILD_ID if is_lifted => {
                model
                    .notes
                    .push("its code has moved, so it has a new build id".into());
            }
            _ if is_lifted && is_among(section, &ABOUT_OLD_CODE) => outdated.push(name),
            _ if !section.is_loaded() && is_stripped(section) => stripped.push(name),
            _ => add_section(model, section),
        }
    }
    if !stripped.is_empty() {
        model.notes.push(format!(
            "it was not stripped, and these sections are dropped: {}",
            stripped.join(" ")
        ));
    }
    if !outdated.is_empty() {
        model.notes.push(format!(
            "these sections are about its old code, and are dropped: {}",
            outdated.join(" ")
        ));
    }
    if is_lifted {
        let (kind, bytes) = (elf::SHT_PROGBITS, &[1]);
        add_section(
            model,
            &LinkedSection {
                name: MARK,
                kind,
                flags: 0,
                address: 0,
                size: 1,
                align: 1,
                is_linked: false,
                bytes,
            },
        );
    }
    Ok(())
}

fn add_section(model: &mut Model, section: &LinkedSection) {
    let (name, flags) = (
        section.name.into(),
        section.flags & (elf::SHF_ALLOC.0 | elf::SHF_COMPRESSED.0),
    );
    let placement = Placement::Named(model.program.sections.push(NamedSection {
        name,
        kind: section.kind.0,
        flags,
    }));
    let align = if section.align.is_power_of_two() {
        section.align.min(MOST_ALIGNMENT)
    } else {
        1
    };
    let mut data = data(
        section.name,
        placement,
        Contents::Bytes(section.bytes.to_vec()),
        align,
    );
    if section.name == notes::PROBES && model.code == CodeIs::Lifted && !section.is_loaded() {
        let fixup = |(offset, address)| DataFixup {
            offset: offset as u32,
            fixup: word(model.library.word_size() as u8, Base::Zero),
            to: model.places.reference(address),
        };
        data.fixups = notes::probe_addresses(model.library)
            .into_iter()
            .map(fixup)
            .collect();
    }
    model.add(data);
}
