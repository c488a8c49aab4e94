//! Writes programs that no compiler would make, and reads them back with the independent verifier.
//! The tests that run libraries are in the root package.

mod random;

use gimli::{BaseAddresses, CallFrameInstruction, CieOrFde, EhFrame, LittleEndian, UnwindSection};
use sotrim_cfg::{Contents, Program, text};
use sotrim_emit::{
    BuildId, CodeSegment, Error, FdeScope, HashStyle, Image, LoaderFlags, Options, RelativePacking,
    SymtabExtent, UnwindPrecision, write,
};
use sotrim_isa::Arch;

/// The machines whose unwind tables are DWARF.
const MACHINES: [Arch; 3] = [Arch::AArch64, Arch::X86_64, Arch::I386];

#[track_caller]
fn verified(program: &Program, options: &Options, case: &str) -> Image {
    let image =
        write(program, options).unwrap_or_else(|error| panic!("{case}: {error}\n{options:?}"));
    if let Err(error) = sotrim_verify::check(program, &image.bytes, &image.layout, options) {
        panic!("{case}: {error}\n{options:?}");
    }
    image
}

fn random_options(arch: Arch, rng: &mut fastrand::Rng) -> Options {
    fn pick<T, const N: usize>(rng: &mut fastrand::Rng, choices: [T; N]) -> T {
        rng.choice(choices).unwrap()
    }
    Options {
        symbol_table: pick(
            rng,
            [
                SymtabExtent::All,
                SymtabExtent::Global,
                SymtabExtent::Stripped,
            ],
        ),
        build_id: pick(
            rng,
            [
                BuildId::None,
                BuildId::Hash(20),
                BuildId::Fixed(vec![1, 2, 3]),
            ],
        ),
        hash_style: pick(rng, [HashStyle::Sysv, HashStyle::Gnu, HashStyle::Both]),
        relative_packing: pick(
            rng,
            [
                RelativePacking::None,
                RelativePacking::Relr,
                RelativePacking::AndroidRelr,
            ],
        ),
        android_packing: rng.u8(..4) == 0,
        flags: pick(rng, [LoaderFlags::empty(), LoaderFlags::NOW]),
        relro: rng.bool(),
        max_page_size: pick(rng, [None, Some(0x1000), Some(0x4000)]),
        code_segment: pick(
            rng,
            [CodeSegment::Shared, CodeSegment::Own, CodeSegment::OwnPages],
        ),
        frames: pick(
            rng,
            [FdeScope::Fused, FdeScope::Fused, FdeScope::PerFunction],
        ),
        unwind_precision: pick(rng, [UnwindPrecision::Instructions, UnwindPrecision::Calls]),
        fix_cortex_a53_843419: rng.bool(),
        fix_cortex_a53_835769: true,
        branch_reach: pick(rng, [None, None, (arch == Arch::AArch64).then_some(600)]),
        ..Options::default()
    }
}

#[test]
fn random_programs_read_back_as_they_were() {
    let mut thunks = 0;
    for seed in 0..120 {
        for arch in MACHINES {
            let rng = &mut fastrand::Rng::with_seed(seed);
            let program = random::program(arch, rng);
            let options = random_options(arch, rng);
            thunks += verified(&program, &options, &format!("seed {seed} for {arch}"))
                .layout
                .thunks
                .len();
        }
    }
    assert!(thunks > 0);
}

/// For each FDE: its start, and how often it remembers a row.
fn descriptions(image: &Image, arch: Arch) -> Vec<(u64, usize)> {
    let (_, span) = image
        .layout
        .sections
        .iter()
        .find(|(name, _)| **name == *b".eh_frame")
        .unwrap();
    let mut frames = EhFrame::new(
        &image.bytes[span.address as usize..span.end() as usize],
        LittleEndian,
    );
    frames.set_address_size(arch.convention().pointer_size);
    frames.set_vendor(gimli::Vendor::AArch64);
    let bases = BaseAddresses::default().set_eh_frame(span.address);
    let (mut entries, mut found) = (frames.entries(&bases), Vec::new());
    while let Some(entry) = entries.next().unwrap() {
        let CieOrFde::Fde(partial) = entry else {
            continue;
        };
        let fde = partial.parse(EhFrame::cie_from_offset).unwrap();
        let (mut instructions, mut remembered) = (fde.instructions(&frames, &bases), 0);
        while let Some(instruction) = instructions.next().unwrap() {
            remembered += usize::from(instruction == CallFrameInstruction::RememberState);
        }
        found.push((fde.initial_address(), remembered));
    }
    found
}

#[test]
fn a_description_remembers_few_rows() {
    let most = (0..20).map(|seed| {
        let program = random::program(Arch::X86_64, &mut fastrand::Rng::with_seed(seed));
        let image = write(&program, &Options::default()).unwrap();
        descriptions(&image, program.arch)
            .iter()
            .map(|&(_, remembered)| remembered)
            .max()
            .unwrap_or(0)
    });
    assert!(matches!(most.max(), Some(1..=8)));
}

fn leaves(count: usize) -> Program {
    let functions: String = (0..count)
        .map(|index| format!("function f{index}\n  c3 unwind=entry\n"))
        .collect();
    text::parse(&format!(
        "target x86_64\nrow entry cfa=7+8 16=at(-8)\n{functions}"
    ))
    .unwrap()
}

#[test]
fn frameless_functions_share_one_description_unless_asked() {
    let program = leaves(3000);
    assert_eq!(
        descriptions(
            &verified(&program, &Options::default(), "fused"),
            program.arch
        )
        .len(),
        1
    );
    let apart = verified(
        &program,
        &Options {
            frames: FdeScope::PerFunction,
            ..Options::default()
        },
        "apart",
    );
    let starts: Vec<_> = descriptions(&apart, program.arch)
        .iter()
        .map(|&(start, _)| start)
        .collect();
    let functions: Vec<_> = apart
        .layout
        .functions
        .values()
        .iter()
        .flatten()
        .map(|span| span.address)
        .collect();
    assert_eq!(starts, functions);
}

#[test]
fn functions_without_instructions_have_addresses_of_their_own() {
    let program =
        text::parse("target x86_64\nfunction a\n  goto b\nfunction b\nfunction c\n  c3\n").unwrap();
    let image = verified(&program, &Options::default(), "empty");
    let spans: Vec<_> = image.layout.functions.values().iter().flatten().collect();
    assert_eq!(spans.len(), 3);
    assert!(spans.iter().all(|span| span.size > 0));
}

#[test]
fn small_objects_fill_the_padding_between_aligned_ones() {
    let mut program = leaves(1);
    for (size, align) in [
        (1, 1),
        (17, 16),
        (4, 4),
        (3, 1),
        (25, 16),
        (8, 8),
        (2, 2),
        (4, 1),
        (16, 16),
    ] {
        let id = program
            .data
            .push(random::constant(Contents::Bytes(vec![1; size]), align));
        program.data_order.push(id);
    }
    let image = verified(&program, &Options::default(), "packed");
    let (_, rodata) = image
        .layout
        .sections
        .iter()
        .find(|(name, _)| **name == *b".rodata")
        .unwrap();
    assert_eq!(rodata.size, 80);
}

#[test]
fn what_cannot_be_written_is_an_error() {
    let page = Options {
        max_page_size: Some(5000),
        ..Options::default()
    };
    assert_eq!(write(&leaves(1), &page).unwrap_err(), Error::PageSize(5000));

    let mut huge = leaves(1);
    let id = huge
        .data
        .push(random::constant(Contents::Zeros(1 << 40), 1));
    huge.data_order.push(id);
    assert!(matches!(
        write(&huge, &Options::default()),
        Err(Error::TooLarge(_))
    ));

    let direct = "target x86_64\nsymbol @errno imported object\nfunction f\n  8b0500000000 fix=word4:place to=@errno\n  c3\n";
    let error = write(&text::parse(direct).unwrap(), &Options::default())
        .unwrap_err()
        .to_string();
    assert_eq!(
        error,
        "f: this reference to errno is not position-independent; recompile with -fPIC"
    );
}
