//! `--reproduce` packs all that it takes to repeat a link somewhere else.

use crate::support::{
    Compiler, Linker, Outcome, SOTRIM_LD, Sandbox, Target, execute, targets, words,
};

/// Has a file of each kind that a link reads, some by absolute paths and some through `..`.
fn subject(target: &'static Target, compiler: Compiler) -> (Sandbox, String) {
    let sandbox = Sandbox::new(target);
    let source = "int part(int), member(int); int run(void) { return part(2) + member(3); }";
    sandbox.object(compiler, "subject.c", source, "");
    sandbox.object(
        Compiler::Gcc,
        "part.c",
        "int part(int x) { return x * 5; }",
        "",
    );
    sandbox.object(
        Compiler::Gcc,
        "member.c",
        "int member(int x) { return x + 7; }",
        "",
    );
    let folder = sandbox.path("").display().to_string();
    sandbox.tool("mkdir -p deep/er");
    sandbox.tool("ln -s deep/er link");
    sandbox.tool(&format!("ar rcT deep/libthin.a {folder}/member.o"));
    sandbox.write("deep/libscript.so", format!("INPUT({folder}/part.o)"));
    sandbox.write("exports", "{ global: run; part; local: *; };");
    sandbox.write("dynamic", "{ part; };");
    sandbox.write("order", "member\n");
    sandbox.write("kept", "part\n");
    let args = format!(
        "subject.o -Llink/.. -lscript -lthin -lm -Wl,--version-script={folder}/exports,--dynamic-list=dynamic \
         -Wl,--symbol-ordering-file={folder}/order,--keep-functions-from=kept,-Map={folder}/out/map {}",
        compiler.link_flag().unwrap_or_default()
    );
    (sandbox, args)
}

/// Unpacks the tar in another sandbox, and links there once the first is gone.
fn replay(original: Sandbox) -> (Sandbox, Outcome) {
    let elsewhere = Sandbox::new(original.target);
    elsewhere.write("bug.tar", original.read("bug.tar"));
    drop(original);
    elsewhere.tool("tar xf bug.tar");
    let mut command = elsewhere.command(SOTRIM_LD);
    let outcome = execute(
        command
            .arg("@response.txt")
            .current_dir(elsewhere.path("bug")),
    );
    (elsewhere, outcome)
}

#[test]
fn a_packed_link_gives_the_same_library_elsewhere() {
    for (turn, target) in targets().into_iter().enumerate() {
        let (sandbox, args) = subject(target, Compiler::ALL[turn % 2]);
        let args = format!("{args} -Wl,--reproduce=bug.tar");
        let outcome = sandbox.link(Linker::Sotrim, "out/libsubject.so", false, &words(&args));
        outcome.success();
        let library = sandbox.read("out/libsubject.so");
        assert!(sandbox.tool("tar tf bug.tar").contains("/libc.so.6\n"));

        let (elsewhere, outcome) = replay(sandbox);
        outcome.success();
        assert!(elsewhere.read("bug/libsubject.so") == library);
        assert!(!elsewhere.read("bug/map").is_empty());
        elsewhere.link_caller("", "bug/libsubject.so");
        assert_eq!(elsewhere.run("caller", "bug").success(), "20");
    }
}

#[test]
fn a_link_that_fails_is_packed_too() {
    let (sandbox, _) = subject(&Target::X86_64, Compiler::Clang);
    sandbox.write("damaged.o", &sandbox.read("part.o")[..100]);
    let failure = sandbox.ld("subject.o damaged.o -o lib.so --reproduce=bug.tar");
    assert!(failure.code == Some(1) && failure.stderr.contains("damaged.o"));
    assert_eq!(replay(sandbox).1.stderr, failure.stderr);
}

#[test]
fn the_tar_replaces_no_input() {
    let (sandbox, _) = subject(&Target::X86_64, Compiler::Clang);
    let args = "-shared subject.o -Ldeep -lthin -o lib.so --reproduce=member.o";
    sandbox.assert_refuses(SOTRIM_LD, args, 2, "member.o");
}
