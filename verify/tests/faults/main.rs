//! Damages a correct library one bit at a time, and shows that the check notices.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use sotrim_cfg::{Placement, Program};
use sotrim_emit::{BlockExit, Image, Options, RelativePacking, Span};
use sotrim_lift::{InputMode, InputSource, LinkInput};

const MACHINES: [&str; 3] = ["aarch64", "x86_64", "i386"];

/// Its unwind tables are of another kind.
const THUMB: &str = "thumbv7";

/// No instruction ignores this bit of any of its bytes.
const BIT: u8 = 8;

struct Subject {
    program: Program,
    options: Options,
    image: Image,
}

impl Subject {
    fn new(machine: &str, options: Options) -> Subject {
        let (fixtures, folder) = (
            Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/faults"),
            tempfile::tempdir().unwrap(),
        );
        let object = folder.path().join("subject.o");
        let triple = format!(
            "{machine}-linux-{}",
            if machine == THUMB { "gnueabihf" } else { "gnu" }
        );
        let mut clang = Command::new("clang-22");
        clang.args(["-target", &triple, "-std=c++14", "-O2", "-fPIC", "-c", "-o"]);
        assert!(
            clang
                .arg(&object)
                .arg(fixtures.join("subject.cpp"))
                .status()
                .unwrap()
                .success()
        );
        let linking = sotrim_lift::Options {
            version_scripts: vec![fixtures.join("subject.map")],
            ..Default::default()
        };
        let input = LinkInput {
            source: InputSource::Path(object),
            mode: InputMode::default(),
        };
        let mut program = sotrim_lift::link(&[input], &linking, None).unwrap().program;
        sotrim_lift::code::lift(&mut program);
        let image = sotrim_emit::write(&program, &options).unwrap();
        sotrim_verify::check(&program, &image.bytes, &image.layout, &options).unwrap();
        Subject {
            program,
            options,
            image,
        }
    }

    fn all() -> impl Iterator<Item = Subject> {
        MACHINES
            .into_iter()
            .map(|machine| Subject::new(machine, Options::default()))
    }

    fn section(&self, name: &str) -> Span {
        let named = |wanted: &str| {
            self.image
                .layout
                .sections
                .iter()
                .find(|(own, _)| **own == *wanted.as_bytes())
        };
        named(name)
            .or_else(|| named(&name.replace("rela", "rel")))
            .unwrap_or_else(|| panic!("no {name}"))
            .1
    }

    /// What the check says once these bits of the byte at `address` are flipped.
    fn verdict(&self, address: u64, bits: u8) -> Option<String> {
        let mut bytes = self.image.bytes.clone();
        let elf = goblin::elf::Elf::parse(&self.image.bytes).unwrap();
        let mut loads = elf
            .program_headers
            .iter()
            .filter(|header| header.p_type == goblin::elf::program_header::PT_LOAD);
        let load = loads
            .find(|load| (load.p_vaddr..load.p_vaddr + load.p_filesz).contains(&address))
            .unwrap();
        bytes[(address - load.p_vaddr + load.p_offset) as usize] ^= bits;
        sotrim_verify::check(&self.program, &bytes, &self.image.layout, &self.options)
            .err()
            .map(|error| error.to_string())
    }

    #[track_caller]
    fn assert_every_byte_matters(&self, spans: impl IntoIterator<Item = Span>) {
        let addresses: Vec<_> = spans
            .into_iter()
            .flat_map(|span| span.address..span.end())
            .collect();
        let missed: Vec<_> = addresses
            .iter()
            .filter(|&&address| self.verdict(address, BIT).is_none())
            .collect();
        assert!(
            !addresses.is_empty() && missed.is_empty(),
            "{}: damage at {missed:x?} is missed",
            self.program.arch
        );
    }

    /// For tables with slack, where some damage changes nothing.
    #[track_caller]
    fn assert_finds(&self, span: Span, faults: &[&str]) {
        let flips =
            (span.address..span.end()).flat_map(|address| [1, BIT].map(|bits| (address, bits)));
        let verdicts: BTreeSet<_> = flips
            .filter_map(|(address, bits)| self.verdict(address, bits))
            .collect();
        for fault in faults {
            let found = verdicts.iter().any(|verdict| verdict.contains(fault));
            assert!(
                found,
                "{}: no damage gives `{fault}`, only {verdicts:#?}",
                self.program.arch
            );
        }
    }
}

#[test]
fn instructions_and_their_operands() {
    for subject in Subject::all().chain([Subject::new(THUMB, Options::default())]) {
        let layout = &subject.image.layout;
        let jumps = layout
            .blocks
            .values()
            .iter()
            .flatten()
            .filter_map(|block| match block.exit {
                BlockExit::Jump(span) => Some(span),
                _ => None,
            });
        subject.assert_every_byte_matters(layout.insts.iter().copied().chain(jumps));
        subject.assert_every_byte_matters(layout.stubs.iter().map(|stub| Span {
            address: stub.address,
            size: 4,
        }));
    }
}

#[test]
fn thunks() {
    let subject = Subject::new(
        "aarch64",
        Options {
            branch_reach: Some(256),
            ..Options::default()
        },
    );
    subject.assert_every_byte_matters(subject.image.layout.thunks.iter().map(|thunk| thunk.span));
}

#[test]
fn jump_tables() {
    for subject in Subject::all() {
        let tables = subject
            .image
            .layout
            .tables
            .iter()
            .filter_map(|(id, placed)| Some((id, (*placed)?)));
        subject.assert_every_byte_matters(tables.map(|(id, placed)| Span {
            address: placed.address,
            size: u64::from(placed.width) * subject.program.tables[id].targets.len() as u64,
        }));
    }
}

/// With packed relocations, the file holds the pointers themselves.
#[test]
fn data_opaque_code_and_packed_relocations() {
    for machine in MACHINES {
        let subject = Subject::new(
            machine,
            Options {
                relative_packing: RelativePacking::Relr,
                ..Options::default()
            },
        );
        let program = &subject.program;
        assert!(
            program
                .data_order
                .iter()
                .any(|&id| program.data[id].opaque.is_some())
        );
        let stored = program.data_order.iter().filter(|&&id| {
            let data = &program.data[id];
            let imports = data
                .fixups
                .iter()
                .any(|fixup| matches!(fixup.to.target, sotrim_cfg::Target::Symbol(_)));
            program.is_loaded(data)
                && data.contents.bytes().is_some()
                && (data.placement == Placement::Code || !imports)
        });
        let spans = stored.map(|&id| Span {
            address: subject.image.layout.data[id].unwrap(),
            size: program.data[id].contents.size(),
        });
        subject.assert_every_byte_matters(spans.chain([subject.section(".relr.dyn")]));
    }
}

#[test]
fn relocations() {
    for subject in Subject::all() {
        subject.assert_every_byte_matters(
            [".rela.dyn", ".rela.plt"].map(|name| subject.section(name)),
        );
    }
    for machine in MACHINES {
        let subject = Subject::new(
            machine,
            Options {
                android_packing: true,
                ..Options::default()
            },
        );
        subject.assert_finds(
            subject.section(".rela.dyn"),
            &["magic number", "has no relocation", "it names"],
        );
    }
}

#[test]
fn symbols_hashes_and_versions() {
    for subject in Subject::all() {
        let faults = [
            "its value is",
            "wrong type",
            "wrong size",
            "wrong side",
            "it names",
        ];
        subject.assert_finds(subject.section(".dynsym"), &faults);
        subject.assert_finds(
            subject.section(".gnu.hash"),
            &["Bloom filter", "does not find it"],
        );
        subject.assert_finds(subject.section(".hash"), &["does not find it"]);
        subject.assert_every_byte_matters([subject.section(".gnu.version")].map(|span| Span {
            address: span.address + 2,
            size: span.size - 2,
        }));
        subject.assert_finds(subject.section(".gnu.version_d"), &["wrong hash"]);
        subject.assert_finds(subject.section(".dynamic"), &["another InitArray"]);
    }
}

#[test]
fn segments() {
    for subject in Subject::all() {
        let elf = goblin::elf::Elf::parse(&subject.image.bytes).unwrap();
        let size = u64::from(elf.header.e_phnum * elf.header.e_phentsize);
        let faults = [
            "stack has wrong permissions",
            "not writable",
            "cannot be mapped",
            "thread-local block",
        ];
        subject.assert_finds(
            Span {
                address: elf.header.e_phoff,
                size,
            },
            &faults,
        );
    }
}

#[test]
fn unwind_tables() {
    for subject in Subject::all() {
        subject.assert_every_byte_matters([subject.section(".eh_frame_hdr")].map(|span| Span {
            address: span.address + 4,
            size: span.size - 4,
        }));
        let faults = [
            "its unwind row is",
            "not the input's",
            "its personality is wrong",
            "return column",
        ];
        subject.assert_finds(subject.section(".eh_frame"), &faults);
    }
}

#[test]
fn exception_tables() {
    for subject in Subject::all() {
        let faults = [
            "exceptions land at",
            "its selectors are",
            "its caught type",
            "its allowed type",
            "specification",
        ];
        subject.assert_finds(subject.section(".gcc_except_table"), &faults);
    }
}

#[test]
fn arm_exception_index() {
    let subject = Subject::new(THUMB, Options::default());
    subject.assert_finds(
        subject.section(".ARM.exidx"),
        &["its unwind row is", "out of order"],
    );
    subject.assert_finds(
        subject.section(".ARM.extab"),
        &["exceptions land at", "its caught type", "its personality"],
    );
}
