//! The file format, and how functions are matched. Running instrumented libraries is left to the
//! end-to-end tests.

use sotrim_cfg::{Cfa, Program, Rule, text};
use sotrim_profile::{Profile, ReadError, RecordFault, instrument};

/// Two runs on x86-64, each of which calls `step` 100 times. It is never rewritten.
const VERSION_1: &[u8] = include_bytes!("version-1.profile");

fn read(bytes: &[u8]) -> Result<Profile, ReadError> {
    let mut profile = Profile::default();
    profile.read(bytes).map(|()| profile)
}

/// Gives a record its length and checksum.
fn sealed(mut record: Vec<u8>) -> Vec<u8> {
    let length = record.len() as u32 + 4;
    record[12..16].copy_from_slice(&length.to_le_bytes());
    let checksum = crc32fast::hash(&record);
    [&record[..], &checksum.to_le_bytes()].concat()
}

fn first_record() -> &'static [u8] {
    &VERSION_1[..u32::from_le_bytes(VERSION_1[12..16].try_into().unwrap()) as usize]
}

#[test]
fn version_1_reads() {
    let profile = read(VERSION_1).unwrap();
    let entries = ["step", "first", "idle", "absent"].map(|name| profile.entries_of(name));
    assert_eq!(entries, [Some(200), Some(2), Some(0), None]);
}

#[test]
fn a_later_version_is_refused() {
    let mut later = VERSION_1.to_vec();
    later[8] = 2;
    assert!(matches!(read(&later), Err(ReadError::Version(2))));
}

#[test]
fn every_cut_and_every_flipped_bit_is_an_error() {
    let record = first_record();
    for at in 1..record.len() {
        let twice = [record, &record[..at]].concat();
        let Err(ReadError::Corrupt { offset, fault }) = read(&twice) else {
            panic!("a cut at {at} went unnoticed")
        };
        assert_eq!(
            (offset, fault),
            (record.len() as u64, RecordFault::Truncated)
        );
    }
    for bit in 0..record.len() * 8 {
        let mut flipped = record.to_vec();
        flipped[bit / 8] ^= 1 << (bit % 8);
        assert!(read(&flipped).is_err(), "bit {bit}");
    }
}

#[test]
fn nonsense_with_a_good_checksum_is_read_or_refused() {
    let record = &first_record()[..first_record().len() - 4];
    let mut refused = 0;
    for at in 16..record.len() {
        for nonsense in [
            &[][..],
            &[0],
            &[0x7f],
            &[0xff, 0xff, 0xff, 0xff, 0x0f],
            &[0xff; 11],
        ] {
            match read(&sealed(
                [&record[..at], nonsense, &record[at + 1..]].concat(),
            )) {
                Err(ReadError::Corrupt {
                    fault: RecordFault::Malformed,
                    ..
                }) => refused += 1,
                outcome => assert!(outcome.is_ok(), "{outcome:?}"),
            }
        }
    }
    assert!(refused > record.len());
}

fn program(target: &str, functions: &str) -> Program {
    text::parse(&format!("target {target}\n{functions}")).unwrap()
}

fn add_counters(program: &mut Program) {
    let routine = "symbol @sotrim_count exported function is=count\ndata count code zeros=4\n";
    let runtime = self::program(program.arch.name(), routine);
    instrument(program, &[], &runtime);
}

/// The profile that `program` would write if its blocks ran this often and it could count them.
fn profile_of(mut program: Program, runs: &[u8]) -> Profile {
    let sizes = |program: &Program| -> Vec<_> {
        program
            .block_order()
            .map(|id| program.blocks[id].insts.len())
            .collect()
    };
    let before = sizes(&program);
    add_counters(&mut program);
    let counts: Vec<_> = (before.iter().zip(sizes(&program)).zip(runs))
        .map(|((&before, after), &runs)| if after > before { runs } else { 0 })
        .collect();
    let description = program
        .data
        .values()
        .iter()
        .find(|data| *data.name == *b"sotrim_description")
        .unwrap();
    read(&sealed(
        [&description.contents.bytes().unwrap()[16..], &counts].concat(),
    ))
    .unwrap()
}

fn runs(profile: &Profile, program: &Program) -> Vec<u64> {
    profile
        .match_with(program)
        .counts
        .iter()
        .map(|count| count.runs)
        .collect()
}

#[test]
fn functions_match_by_name_and_content_wherever_they_stand() {
    let (short, long) = ("  c3\n", "  31c0\n  c3\n");
    let old = format!(
        "function f'1\n{short}function f'2\n{long}function g.7\n{short}function h\n{short}"
    );
    let profile = profile_of(program("x86_64", &old), &[1, 2, 3, 4]);
    let new =
        format!("function h\n{long}function g.9\n{short}function f'1\n{long}function f'2\n{short}");
    assert_eq!(runs(&profile, &program("x86_64", &new)), [3, 2, 1]);
}

#[test]
fn blocks_inside_an_exclusive_pair_take_a_neighbours_count() {
    // ldxr x1, [x0]; cbz x1, out / add x1, x1, 1 / stxr w2, x1, [x0] / out: ret
    let swap = "function f\n  1f2003d5\n  017c5fc8\n  010000b4 fix=relative19:place to=f.3\n  goto f.1\n\
                f.1:\n  21040091\n  goto f.2\nf.2:\n  017c02c8\n  goto f.3\nf.3:\n  c0035fd6\n";
    let profile = profile_of(program("aarch64", swap), &[9, 5, 5, 8]);
    assert_eq!(runs(&profile, &program("aarch64", swap)), [9, 9, 9, 8]);
}

#[test]
fn a_marker_stays_first_and_the_unwinder_follows_a_saved_link_register() {
    // bti c; mov x0, x16; ret
    let leaf = "symbol @f exported function is=f\nrow r0 cfa=31+0\n\
                function f\n  5f2403d5 unwind=r0\n  e00310aa\n  c0035fd6\n";
    let mut program = program("aarch64", leaf);
    add_counters(&mut program);
    let insts = &program.blocks.values()[0].insts;
    assert_eq!(*insts[0].op.code, [0x5f, 0x24, 0x03, 0xd5]);
    let mut depth = 0;
    for inst in insts {
        let (row, listing) = (
            &program.rows[inst.unwind.row().unwrap()],
            inst.op.isa().listing(&inst.op),
        );
        assert!(
            matches!(row.cfa, Cfa::Offset { offset, .. } if offset == depth),
            "{listing}: {row:?}"
        );
        if inst.op.flow.is_call() {
            assert!(depth >= 32, "x16 and the link register are live");
            assert_eq!(
                row.rule(program.convention().return_column),
                Some(&Rule::At(-depth))
            );
        }
        depth +=
            16 * (i64::from(listing.starts_with("str")) - i64::from(listing.starts_with("ldr")));
    }
    assert_eq!(depth, 0);
}
