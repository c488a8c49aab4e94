//! Instructions that compute nothing or that belong together, and so must come out as they went in.

use crate::support::{
    Compiler, Linker, Listing, Output, REFERENCE, Sandbox, Target, execute, targets, words,
};

/// Functions that repeat the macro `BODY`, so that the passes want to share it, and a loop beside
/// which they are cold.
const FAMILY: &str = "
    volatile long noise;
    #define DEFINE(n) long member##n(long x) { x = x * n + noise; BODY; noise = x ^ noise; return x + n; }
    DEFINE(3) DEFINE(5) DEFINE(7) DEFINE(9)
    long hot(long n) {
      long sum = 0;
      for (long i = 0; i < n; i++) for (long j = 0; j < n; j++) for (long k = 0; k < n; k++) sum += noise * i ^ j;
      return sum;
    }";

/// Compiles `source` and links it with lld. Returns the arguments of that link.
fn prepare(sandbox: &Sandbox, compiler: Compiler, source: &str, flags: &str) -> Vec<String> {
    let mut args = vec![
        sandbox.object(compiler, "lib.c", source, &format!("-O2 {flags}")),
        "-nostartfiles".into(),
    ];
    args.extend(compiler.link_flag());
    sandbox.link_reference(false, &args);
    args
}

/// Asserts that each member of the family reaches an unbroken run of `sequence`, in lld's link and
/// in each output.
fn assert_kept(sandbox: &Sandbox, args: &[String], sequence: &[&str]) {
    assert_members_reach(sandbox, REFERENCE, sequence);
    for output in Output::COMPACTED {
        sandbox.produce(output, false, args);
        assert_members_reach(sandbox, &output.library(), sequence);
    }
}

fn assert_members_reach(sandbox: &Sandbox, library: &str, sequence: &[&str]) {
    let listing = sandbox.disassemble(library);
    for entry in listing.entries("member") {
        let begins = |address| listing.has_at(listing.index_of(address).unwrap(), sequence);
        let is_kept = listing
            .reachable(entry)
            .iter()
            .any(|instruction| begins(instruction.address));
        assert!(
            is_kept,
            "{library}: no {sequence:?} after {}",
            listing.instructions[entry]
        );
    }
}

fn each_build(check: impl Fn(&Sandbox, Compiler)) {
    for (turn, target) in targets().into_iter().enumerate() {
        for &compiler in Compiler::in_turn(&Compiler::ALL, turn) {
            eprintln!("{}: {compiler:?}", target.name);
            check(&Sandbox::new(target), compiler);
        }
    }
}

const VALGRIND: &str = "#include <valgrind.h>\n#define BODY x += RUNNING_ON_VALGRIND\n";
const VALGRIND_FLAGS: &str = "-idirafter /usr/include/valgrind";

/// Rotations that add up to nothing, and a move of a register to itself.
fn client_request(target: &Target) -> [&'static str; 5] {
    match target.name {
        "aarch64" => [
            "ror x12, x12, #0x3",
            "ror x12, x12, #0xd",
            "ror x12, x12, #0x33",
            "ror x12, x12, #0x3d",
            "orr x10, x10, x10",
        ],
        "arm" => [
            "ror.w r12, r12, #0x3",
            "ror.w r12, r12, #0xd",
            "ror.w r12, r12, #0x1d",
            "ror.w r12, r12, #0x13",
            "orr.w r10, r10, r10",
        ],
        "i686" => [
            "rol edi, 0x3",
            "rol edi, 0xd",
            "rol edi, 0x1d",
            "rol edi, 0x13",
            "xchg ebx, ebx",
        ],
        _ => [
            "rol rdi, 0x3",
            "rol rdi, 0xd",
            "rol rdi, 0x3d",
            "rol rdi, 0x33",
            "xchg rbx, rbx",
        ],
    }
}

#[test]
fn valgrinds_requests_keep_their_instructions() {
    each_build(|sandbox, compiler| {
        let args = prepare(
            sandbox,
            compiler,
            &format!("{VALGRIND}{FAMILY}"),
            VALGRIND_FLAGS,
        );
        assert_kept(sandbox, &args, &client_request(sandbox.target));
    });
}

/// The request's argument and result are in registers that no instruction of it names.
#[test]
fn valgrind_answers_a_request() {
    for target in targets().into_iter().filter(|target| target.is_native()) {
        let sandbox = Sandbox::new(target);
        let source = format!(
            "{VALGRIND}{FAMILY} int run(void) {{ return RUNNING_ON_VALGRIND + 10 * member3(0); }}"
        );
        let args = prepare(&sandbox, Compiler::Gcc, &source, VALGRIND_FLAGS);
        sandbox.link_caller("", REFERENCE);
        for output in Output::COMPACTED {
            sandbox.produce(output, false, &args);
            assert_eq!(
                sandbox.run("caller", output.folder()).success(),
                "30",
                "{output:?}"
            );
            let mut valgrind = sandbox.command("valgrind");
            valgrind
                .args(words("-q --tool=none ./caller"))
                .env("LD_LIBRARY_PATH", output.folder());
            assert_eq!(execute(&valgrind).success(), "41", "{output:?}");
        }
    }
}

const NOPS: &str =
    "#define BODY noise = x; __asm__ volatile(\"nop; nop; nop; nop\" ::: \"memory\")\n";

#[test]
fn nops_that_control_runs_through_stay() {
    each_build(|sandbox, compiler| {
        let args = prepare(sandbox, compiler, &format!("{NOPS}{FAMILY}"), "");
        assert_kept(sandbox, &args, &["nop"; 4]);
    });
}

#[test]
fn a_kept_function_has_the_same_instructions() {
    let source = "int kept(int x) { __asm__ volatile(\"nop; nop; nop; nop\"); return x + 1; }
        int twin(int x) { __asm__ volatile(\"nop; nop; nop; nop\"); return x + 1; }";
    let bytes = |listing: Listing| -> Vec<u8> {
        listing
            .reachable(listing.entries("kept")[0])
            .iter()
            .flat_map(|instruction| instruction.bytes.clone())
            .collect()
    };
    each_build(|sandbox, compiler| {
        let mut args = prepare(sandbox, compiler, source, "");
        // lld compiles bitcode with other options, so the reference is sotrim's own link with
        // nothing lifted.
        sandbox
            .link(
                Linker::Sotrim,
                "opaque.so",
                false,
                &[&args[..], &["-Wl,--no-lift".into()]].concat(),
            )
            .success();
        args.push("-Wl,--keep-function=kept".into());
        for output in [Output::Default, Output::Stress] {
            sandbox.produce(output, false, &args);
            assert_eq!(
                bytes(sandbox.disassemble(&output.library())),
                bytes(sandbox.disassemble("opaque.so"))
            );
        }
    });
}

/// Their first instructions differ, so a shared end would begin right after the prefix.
const VECTORS: &str = "#include <arm_sve.h>
    #define BODY
    #define VECTOR(name, divide, first) \\
      svfloat32_t name(svbool_t p, svfloat32_t a, svfloat32_t b, svfloat32_t c, svfloat32_t d, svfloat32_t e) { \\
        svfloat32_t r = svsub_m(p, svmul_m(p, divide(p, first, e), c), d); \\
        return svmin_m(p, svmax_m(p, svdiv_m(p, r, b), e), c); \\
      }
    VECTOR(one, svdiv_m, b) VECTOR(two, svdiv_m, c) VECTOR(three, svdiv_m, d)
    VECTOR(four, svdiv_x, b) VECTOR(five, svdiv_x, c) VECTOR(six, svdiv_x, d)
";

#[test]
fn movprfx_stays_before_its_instruction() {
    for target in targets()
        .into_iter()
        .filter(|target| target.name == "aarch64")
    {
        for compiler in Compiler::ALL {
            let sandbox = Sandbox::new(target);
            let args = prepare(
                &sandbox,
                compiler,
                &format!("{VECTORS}{FAMILY}"),
                "-march=armv8.2-a+sve",
            );
            assert_prefixes_hold(&sandbox, REFERENCE);
            for output in Output::COMPACTED {
                sandbox.produce(output, false, &args);
                assert_prefixes_hold(&sandbox, &output.library());
            }
        }
    }
}

fn assert_prefixes_hold(sandbox: &Sandbox, library: &str) {
    let listing = sandbox.disassemble(library);
    let prefixes = listing.find("movprfx *");
    assert!(!prefixes.is_empty(), "{library} has no prefix");
    for index in prefixes {
        let prefix = &listing.instructions[index];
        let register = prefix.text.split([' ', ',', '.']).nth(1).unwrap();
        let is_whole = listing.has_at(index + 1, &[&format!("f* {register}.s, *")]);
        assert!(is_whole, "{library}: {prefix} has lost its instruction");
    }
}
