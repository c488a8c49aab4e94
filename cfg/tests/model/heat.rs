//! How the estimate of heat weighs code that computes against code that calls.

use sotrim_cfg::text::parse;
use sotrim_cfg::{Analyses, Count, Heat};

/// The target, the instruction set, a copy, a call and a return.
type Words = [&'static str; 5];

const X86_64: Words = ["x86_64", "", "89fb", "e800000000 fix=branch:place", "c3"];
const AARCH64: Words = [
    "aarch64",
    "",
    "f303002a",
    "00000094 fix=branch26:place",
    "c0035fd6",
];
const THUMB: Words = ["arm", "thumb", "0446", "00f000f8 fix=branch:place", "7047"];

/// Of two exports of the same length: one that only copies, and one that only calls.
fn heats([target, set, copy, call, ret]: Words, runs: Option<u64>) -> [f32; 2] {
    let mut text = format!("target {target}\nsymbol @g imported\n");
    let call = format!("{call} to=@g");
    for (name, inst, origin) in [("computes", copy, 0), ("calls", &call, 1000)] {
        let rest = format!("{inst}\n").repeat(7);
        text += &format!(
            "symbol @{name} exported function is={name}\n\
             function {name} {set}\n{inst} origin={origin}\n{rest}{ret}\n"
        );
    }
    let program = parse(&text).unwrap();
    let blocks: Vec<_> = program.block_order().collect();
    let counted = |&block| Some(Count { block, runs: runs? });
    let counts: Vec<Count> = blocks.iter().filter_map(counted).collect();
    let heat = Heat::new(&program, &counts, &mut Analyses::default());
    [0, 1].map(|index| heat.of(&program.blocks[blocks[index]].insts[0]))
}

#[test]
fn calls_through_a_link_register_are_cheaper_only_among_calls() {
    let [x86, aarch64, thumb] = [X86_64, AARCH64, THUMB].map(|words| heats(words, None));
    assert_eq!([aarch64[0], thumb[0]], [x86[0]; 2]);
    assert!(x86[1] > aarch64[1] && aarch64[1] > thumb[1] && thumb[1] > 0.0);
}

#[test]
fn code_that_only_computes_is_dearer_than_its_share_of_the_mean() {
    let [computes, calls] = heats(X86_64, None);
    assert!(computes + calls > 2.25, "{computes} and {calls}");
}

#[test]
fn a_profile_is_taken_as_it_is() {
    for words in [X86_64, AARCH64, THUMB] {
        assert_eq!(heats(words, Some(8)), [1.0; 2]);
    }
}
