//! The text form and the verifier, on one program that uses every part of the model.

mod cache;
mod heat;

use sotrim_cfg::text::{parse, print};
use sotrim_cfg::{Id, Program, verify};

const EVERYTHING: &str = include_str!("everything.txt");

fn without_listings(text: &str) -> String {
    text.lines()
        .map(|line| format!("{}\n", line.split(" ;").next().unwrap()))
        .collect()
}

fn edited(from: &str, to: &str) -> String {
    assert!(EVERYTHING.contains(from), "{from}");
    EVERYTHING.replacen(from, to, 1)
}

#[test]
fn text_round_trips() {
    let program = parse(EVERYTHING).unwrap();
    verify(&program).unwrap();
    let text = print(&program);
    assert_eq!(without_listings(&text), EVERYTHING);
    assert_eq!(print(&parse(&text).unwrap()), text);
}

#[test]
fn text_reads_as_editors_save_it() {
    let saved = format!("\u{feff}{}", EVERYTHING.replace('\n', " \r\n\r\n"));
    assert_eq!(
        without_listings(&print(&parse(&saved).unwrap())),
        EVERYTHING
    );
}

#[test]
fn syntax_errors_give_their_line() {
    for (from, to, message) in [
        ("x86_64", "vax", "line 1: unknown target `vax`"),
        (
            "to=main.2",
            "to=gone",
            "line 22: no block, data, table or symbol has the label `gone`",
        ),
        ("85ff", "85f", "line 21: `85f` is not hexadecimal bytes"),
        ("85ff", "85", "line 21: `85`: truncated instruction"),
        ("glued", "gloed", "line 21: unexpected `gloed`"),
        ("main.3:", "main.2:", "line 33: `main.2` is defined twice"),
        (
            "args=16",
            "args=65536",
            "line 30: `65536` is not a number in range",
        ),
    ] {
        assert_eq!(parse(&edited(from, to)).unwrap_err().to_string(), message);
    }
}

#[test]
fn cut_text_never_panics() {
    let refused = (0..EVERYTHING.len()).filter(|&at| {
        let mut text = EVERYTHING.to_string();
        text.remove(at);
        !parse(&text).is_ok_and(|program| verify(&program).is_ok())
    });
    assert!(refused.count() > EVERYTHING.len() / 2);
}

fn assert_fault(program: &Program, entity: &str, fault: &str) {
    let error = verify(program).expect_err(fault);
    assert!(
        error.entity.contains(entity) && error.fault.contains(fault),
        "{error}"
    );
}

#[test]
fn the_verifier_names_what_is_wrong() {
    for (from, to, entity, fault) in [
        ("  goto main.1\n", "", "main, block 0", "has no next block"),
        (
            "85ff",
            "c3",
            "block 0 (b0), instruction 0",
            "is not the last",
        ),
        ("85ff", "85ff nothrow", "instruction 0", "is no call"),
        (
            "85ff",
            "85ff to=hello",
            "instruction 0",
            "only one of a fixup and an operand",
        ),
        (
            "to=main.2",
            "to=main.2 glued",
            "instruction 1",
            "glued to the end",
        ),
        (
            "to=main.2",
            "to=main.2+1",
            "instruction 1",
            "not plainly a block",
        ),
        (
            "7400 fix=branch:place to=main.2\n  goto main.1",
            "eb00 fix=branch:place to=main.2",
            "block 0",
            "must be its block's `next`",
        ),
        ("ffe0 unwind=r1", "c3", "block 1", "no indirect jump"),
        (
            "  switch table0",
            "  goto main",
            "block 1",
            "never runs off its end",
        ),
        ("scaled", "from-table", "block 1", "has no base"),
        (
            "to=table0",
            "to=direct(table0)+4",
            "block 1",
            "has an addend",
        ),
        ("to=@main'2", "to=@main", "block 2", "does not look up"),
        ("unlisted=a1", "unlisted=a0", "block 2", "no landing pad"),
        ("filter(-1", "filter(1", "block 2", "not negative"),
        ("686900", "6869", "data hello", "no terminator"),
        ("phase=4", "phase=8", "data member", "phase"),
        ("fixup 12", "fixup 13", "data member", "past its end"),
        ("fixup 12", "fixup 1", "data member", "not sorted"),
        (".text code", ".text", "data .text", "opaque code"),
        (" is=main", "", "symbol main", "no definition"),
        ("version=V2", "version=V3", "symbol main", "not defined"),
    ] {
        assert_fault(&parse(&edited(from, to)).unwrap(), entity, fault);
    }
}

#[test]
fn the_verifier_checks_the_orders() {
    let broken = |change: fn(&mut Program)| {
        let mut program = parse(EVERYTHING).unwrap();
        change(&mut program);
        program
    };
    assert_fault(
        &broken(|p| p.data_order.push(Id::new(0))),
        "order",
        "listed twice",
    );
    assert_fault(
        &broken(|p| p.function_order.clear()),
        "function main",
        "not in the order",
    );
    assert_fault(
        &broken(|p| _ = p.data_order.remove(0)),
        "block 2",
        "not part of the output",
    );
    assert_fault(
        &broken(|p| _ = p.functions.values_mut()[0].blocks.pop()),
        "block 1",
        "not part of the output",
    );
    assert_fault(
        &broken(|p| p.blocks.values_mut()[1].function = Id::new(1)),
        "function main",
        "another function",
    );
    let forgetful = |p: &mut Program| {
        let op = &mut p.blocks.values_mut()[0].insts[0].op;
        *op = op.pretending(
            op.flow,
            sotrim_isa::Effects {
                reads: Default::default(),
                ..op.effects
            },
        );
    };
    assert_fault(
        &broken(forgetful),
        "instruction 0",
        "do not follow from its code",
    );
}
