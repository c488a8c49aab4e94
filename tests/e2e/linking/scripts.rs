//! Assignments in scripts.

use super::{assert_like_gnu, assert_refused, sandbox};
use crate::support::Compiler::{Bitcode, Clang, Gcc};

const SCRIPT: &str = "/* Old names. */\r
    old = base; second=pair+2*2;\r
    PROVIDE(wanted = chained); PROVIDE(chained = base); PROVIDE(unwanted = absent); PROVIDE(base = absent);\r
    PROVIDE_HIDDEN(inner = base); HIDDEN(\"quoted\" = base);\r
    size = DEFINED(size) ? size : 4K + (1 << 3) - 0x8; pair = DEFINED(pair) ? pair : 0; twice = size * 2 | ~-2;\r
    INCLUDE more.ld\r
";

#[test]
fn scripts_define_and_provide_symbols() {
    let user = "int old(void), wanted(void), inner(void), quoted(void), more(void); extern int second;
        extern char size[], twice[]; char *volatile numbers[] = {size, twice};
        int run(void) { return old() + wanted() + inner() + quoted() + more() + second + (numbers[1] - numbers[0]); }";
    for compiler in [Gcc, Bitcode] {
        let sandbox = sandbox();
        sandbox.object(compiler, "user.c", user, "");
        sandbox.object(
            compiler,
            "base.c",
            "int base(void) { return 1; } int pair[] = {0, 20000};",
            "",
        );
        sandbox.write("names.ld", SCRIPT);
        sandbox.write("more.ld", "more = base;");
        sandbox.assert_runs_alone("user.o base.o names.ld", "", 24102);
        let exports = sandbox.interface("sotrim/libsubject.so").export_names();
        assert_eq!(
            exports,
            "base chained more numbers old pair run second size twice wanted"
        );
        sandbox.assert_runs_alone("user.o base.o -Wl,-T,names.ld", "", 24102);
    }
}

#[test]
fn an_assignment_means_what_it_does_to_both_linkers() {
    let sandbox = sandbox();
    sandbox.object(
        Gcc,
        "user.c",
        "int old(void), spare(void); int run(void) { return old() + spare(); }",
        "",
    );
    sandbox.object(Gcc, "base.c", "int base(void) { return 1; }", "");
    sandbox.object(Gcc, "spare.c", "int spare(void) { return 20; }", "");
    sandbox.write("names.ld", "old = base; PROVIDE(spare = base);");
    for (objects, expected) in [("user.o base.o", 2), ("user.o base.o spare.o", 21)] {
        assert_like_gnu(&sandbox, &format!("{objects} names.ld"), "", expected);
        sandbox.assert_runs(&format!("{objects} names.ld"), "", expected);
    }
}

#[test]
fn assignments_obey_wrapping_and_their_place() {
    let sandbox = sandbox();
    sandbox.object(
        Gcc,
        "user.c",
        "int old(void); int run(void) { return old(); }",
        "",
    );
    let functions = "int base(void) { return 1; } int __wrap_base(void) { return 2; } int spare(void) { return 3; }";
    sandbox.object(Gcc, "base.c", functions, "");
    for (name, value) in [("first", 4), ("second", 5)] {
        let source =
            format!("int old(void) {{ return {value}; }} int member(void) {{ return {value}; }}");
        sandbox.object(Gcc, "member.c", &source, "");
        sandbox.tool(&format!("ar rcs lib{name}.a member.o"));
    }
    for (script, args, by_gnu, by_lld) in [
        ("old = base;", "names.ld -Wl,--wrap=base", 2, 2),
        ("old = base;", "names.ld -Wl,--defsym=old=spare", 3, 3),
        (
            "old = late * 2 == 10 ? spare : base; late = 5;",
            "names.ld",
            3,
            3,
        ),
        (
            "n = DEFINED(spare); n += 1; spare = base; old = n == 2 ? base : __wrap_base;",
            "names.ld",
            1,
            1,
        ),
        ("PROVIDE(old = base);", "names.ld libfirst.a", 1, 4),
        ("PROVIDE(old = base);", "names.ld member.o", 1, 5),
        ("old = base;", "libfirst.a names.ld", 1, 1),
    ] {
        sandbox.write("names.ld", script);
        assert_like_gnu(&sandbox, &format!("user.o base.o {args}"), "", by_gnu);
        sandbox.assert_runs(&format!("user.o base.o {args}"), "", by_lld);
    }
    assert_like_gnu(
        &sandbox,
        "libfirst.a -Wl,--defsym=run=member libsecond.a",
        "",
        5,
    );
    sandbox.assert_runs(
        "libfirst.a -Wl,--defsym=run=member,--exclude-libs=ALL libsecond.a",
        "",
        4,
    );

    let chain: String = (0..20_000)
        .map(|link| format!("PROVIDE(link{} = link{link});\n", link + 1))
        .collect();
    sandbox.write(
        "chain.ld",
        format!("link0 = base; {chain} old = link20000;"),
    );
    sandbox.assert_runs_alone("user.o base.o chain.ld -Wl,--gc-sections", "", 1);
}

#[test]
fn what_a_script_cannot_mean_is_refused_with_its_line() {
    let sandbox = sandbox();
    sandbox.object(Clang, "base.c", "int base, other;", "");
    let deep = format!("a = {}1;", "(".repeat(100_000));
    for (script, message) in [
        ("\na = absent;", "bad.ld:2: no input defines absent"),
        ("a = base - other;", "bad.ld:1: an address can only"),
        ("a = 1 / 0;", "division by zero"),
        (". = 4;", "the location counter"),
        ("a = ALIGN(4);", "found 'ALIGN'"),
        ("a = b; b = a;", "in terms of itself"),
        ("a = 1", "expected ';'"),
        ("SECTIONS { }", "found 'SECTIONS'"),
        (&deep, "at most 256 operands"),
    ] {
        sandbox.write("bad.ld", script);
        assert_refused(sandbox.ld("base.o bad.ld -o out.so"), 1, message);
    }
    sandbox.write("layout.ld", "SECTIONS { }");
    assert_refused(
        sandbox.ld("base.o -T layout.ld -o out.so"),
        2,
        "found 'SECTIONS'",
    );
    assert!(!sandbox.path("out.so").exists());
}
