//! The written file: its options, its tables under real loaders and tools, and code that is far
//! apart.

use goblin::elf::Elf;

use crate::support::{Compiler, Linker, Sandbox, Target, execute, targets};

const LIBRARY: &str = "libsubject.so";
const SMALLEST: &str = "-Wl,-s,-z,pack-relative-relocs,--hash-style=gnu,--no-rosegment,--build-id";

/// Links the library `folder/libsubject.so` and returns its path.
#[track_caller]
fn link(sandbox: &Sandbox, folder: &str, is_cxx: bool, args: &[&str]) -> String {
    let library = format!("{folder}/{LIBRARY}");
    sandbox
        .link(
            Linker::Sotrim,
            &library,
            is_cxx,
            &[args, &["-Wl,--verify"]].concat(),
        )
        .success();
    library
}

/// Needs every table: relocations of each kind, TLS, a constructor, the PLT, and unwinding.
const EVERYTHING: &str = r#"
extern "C" int atoi(const char *);
static const char *const digits[] = {"1", "2", "3"};
static volatile int chosen;
static int (*volatile parse)(const char *) = atoi;
thread_local int hundreds = 100;
__attribute__((constructor)) static void choose() { chosen = 2; }
__attribute__((noinline)) static void raise_digit() { throw parse(digits[chosen]); }
extern "C" int run() {
    try { raise_digit(); } catch (int digit) { return digit + hundreds++; }
    return 0;
}
"#;

#[test]
fn every_layout_loads_and_runs() {
    let layouts = [
        SMALLEST,
        "-Wl,-z,now,--hash-style=sysv",
        "-Wl,-z,norelro,-z,max-page-size=16384",
        "-Wl,-z,separate-code,--fde-per-function",
        "-Wl,--unwind=calls",
    ];
    for target in targets() {
        let sandbox = Sandbox::new(target);
        let object = sandbox.object(Compiler::Clang, "lib.cpp", EVERYTHING, "-Os");
        for (index, flags) in layouts.into_iter().enumerate() {
            let library = link(&sandbox, &index.to_string(), true, &[&object, flags]);
            if index == 0 {
                sandbox.link_caller("", &library);
            }
            assert_eq!(
                sandbox.run("caller", &index.to_string()).success(),
                "103",
                "{flags}"
            );
        }
    }
}

#[test]
fn tools_take_a_file_with_shared_section_headers() {
    for target in targets() {
        let sandbox = Sandbox::new(target);
        let object = sandbox.object(Compiler::Clang, "lib.cpp", EVERYTHING, "-Os");
        let library = link(&sandbox, "ours", true, &[&object, SMALLEST]);
        let gnu = |tool: &str| format!("{}-{tool}", target.triple);
        for reader in [gnu("readelf"), "llvm-readelf-22".into()] {
            let outcome = execute(
                sandbox
                    .command(&reader)
                    .args(["--all", "--unwind", &library]),
            );
            assert_eq!(
                (outcome.code, outcome.stderr.as_str()),
                (Some(0), ""),
                "{reader}"
            );
        }
        sandbox.link_caller("", &library);
        sandbox.tool(&format!(
            "{} caller.c {library} -Wl,--allow-shlib-undefined -o caller",
            gnu("gcc")
        ));
        for (index, tool) in [gnu("strip"), gnu("objcopy"), "llvm-strip-22".into()]
            .into_iter()
            .enumerate()
        {
            let copy = format!("{index}/{LIBRARY}");
            sandbox.write(&copy, sandbox.read(&library));
            let outcome = execute(sandbox.command(&tool).arg(&copy));
            assert_eq!(
                (outcome.code, outcome.stderr.as_str()),
                (Some(0), ""),
                "{tool}"
            );
            sandbox
                .interface(&copy)
                .assert_matches(&sandbox.interface(&library));
            assert_eq!(
                sandbox.run("caller", &index.to_string()).success(),
                "103",
                "after {tool}"
            );
        }
    }
}

/// More imports than any short form of the PLT can number, and one that is missing but never
/// called.
#[test]
fn imports_are_bound_lazily_and_each_to_its_own_function() {
    const COUNT: u32 = 400;
    let lines = |line: &dyn Fn(u32) -> String| (0..COUNT).map(line).collect::<String>();
    let providers = lines(&|n| format!("int f{n}(void) {{ return {n}; }}\n"));
    let calls = lines(&|n| format!("int f{n}(void); right += f{n}() == {n};\n"));
    let user = format!(
        "int absent(void); int never(void) {{ return absent(); }}\nint run(void) {{ int right = 0;\n{calls}return right; }}"
    );
    for target in targets() {
        let sandbox = Sandbox::new(target);
        let user = sandbox.object(Compiler::Clang, "user.c", &user, "-Os");
        sandbox.link_caller(&providers, &link(&sandbox, "lazy", false, &[&user]));
        assert_eq!(sandbox.run("caller", "lazy").success(), COUNT.to_string());
        link(&sandbox, "eager", false, &[&user, "-Wl,-z,now"]);
        assert!(
            sandbox
                .run("caller", "eager")
                .stderr
                .contains("undefined symbol: absent")
        );
    }
}

fn sandbox_for(wanted: &Target) -> Option<Sandbox> {
    targets()
        .into_iter()
        .find(|&target| target == wanted)
        .map(Sandbox::new)
}

/// The caller keeps x16 and x17 live across the call, which the usual thunk would break.
#[test]
fn branches_reach_over_more_than_their_range() {
    let Some(sandbox) = sandbox_for(&Target::AARCH64) else {
        return;
    };
    let fillers: String = (0..3)
        .map(|n| format!(".section .text.filler{n},\"axR\"\n.space 48 << 20, {n}\n"))
        .collect();
    let source = format!(
        ".section .text.near,\"ax\"\n.globl run\n.type run,@function\nrun: str x30, [sp, #-16]!
         mov x16, #40; mov x17, #2; bl far_away; ldr x30, [sp], #16; b abs
         near_by: add x0, x0, x17; ret
         {fillers}
         .section .text.far,\"ax\"\nfar_away: mov x0, x16; cbnz x0, near_by; brk #0\n"
    );
    let object = sandbox.object(Compiler::Clang, "lib.S", &source, "");
    let library = link(
        &sandbox,
        "far",
        false,
        &[&object, "-Wl,--no-lift,--build-id=none,--no-gc-sections"],
    );
    assert!(std::fs::metadata(sandbox.path(&library)).unwrap().len() > 128 << 20);
    sandbox.link_caller("", &library);
    assert_eq!(sandbox.run("caller", "far").success(), "42");
}

/// Calls and tail calls between both states, among 44 MiB: more than either reaches. Each function
/// adds 1.
#[test]
fn arm_branches_reach_over_more_than_their_range() {
    const FUNCTIONS: usize = 200;
    let Some(sandbox) = sandbox_for(&Target::ARM) else {
        return;
    };
    let mut source: String = (0..=FUNCTIONS)
        .map(|n| format!("__attribute__((visibility(\"hidden\"))) int f{n}(int);\n"))
        .collect();
    for place in 0..FUNCTIONS {
        let n = place * 77 % FUNCTIONS;
        let (next, state) = (n + 1, if n % 5 < 2 { "arm" } else { "thumb" });
        let sum = if n.is_multiple_of(3) {
            format!("f{next}(x) + 1")
        } else {
            format!("f{next}(x + 1)")
        };
        source += &format!(
            "__attribute__((noinline, target(\"{state}\"))) int f{n}(int x) {{ return {sum}; }}\n"
        );
        if place % 50 == 25 {
            source += &format!(
                "__attribute__((naked, retain, target(\"arm\"))) void filler{n}(void) {{ __asm__(\"sub pc, r0, r1; .space 11 << 20, {n}\"); }}\n"
            );
        }
    }
    source += &format!(
        "int abs(int); int f{FUNCTIONS}(int x) {{ return abs(x); }} int run(void) {{ return f0(0); }}\n"
    );
    let object = sandbox.object(
        Compiler::Clang,
        "lib.c",
        &source,
        "-Oz -ffunction-sections -fno-builtin",
    );
    for lifting in ["--no-lift", "--disable-pass=all", "--stress"] {
        let library = link(
            &sandbox,
            "far",
            false,
            &[&object, &format!("-Wl,{lifting},--build-id=none")],
        );
        assert!(std::fs::metadata(sandbox.path(&library)).unwrap().len() > 44 << 20);
        sandbox.link_caller("", &library);
        assert_eq!(
            sandbox.run("caller", "far").success(),
            FUNCTIONS.to_string(),
            "{lifting}"
        );
    }
}

/// How many times the code has the sequence that Cortex-A53 erratum 843419 describes.
fn erratum_sequences(library: &[u8]) -> usize {
    let elf = Elf::parse(library).unwrap();
    let code = elf
        .program_headers
        .iter()
        .find(|header| header.is_executable())
        .unwrap();
    let words = (code.p_vaddr..)
        .step_by(4)
        .zip(library[code.file_range()].as_chunks().0);
    let words: Vec<(u64, u32)> = words
        .map(|(address, bytes)| (address, u32::from_le_bytes(*bytes)))
        .collect();
    let is_sequence = |window: &&[(u64, u32)]| {
        let &[(address, adrp), (_, second), (_, third), (_, fourth)] = *window else {
            return false;
        };
        let through_page = |word: u32| word >> 24 & 0x3b == 0x39 && word >> 5 & 31 == adrp & 31;
        address & 0xfff >= 0xff8
            && adrp >> 24 & 0x9f == 0x90
            && second >> 25 & 5 == 4
            && (through_page(third) || through_page(fourth))
    };
    words.windows(4).filter(is_sequence).count()
}

/// qemu does not have the erratum, so the bytes are scanned. Five words repeat, so some start at a
/// page's end.
#[test]
fn the_cortex_a53_erratum_is_avoided_near_and_far() {
    let Some(sandbox) = sandbox_for(&Target::AARCH64) else {
        return;
    };
    let source = ".globl run\n.type run,@function\nrun: .cfi_startproc
         adrp x1, one; mov w2, #1; str w2, [x1, :lo12:one]; mov w0, #0
         .rept 1500; adrp x1, one; ldr x3, [sp]; ldr w2, [x1, :lo12:one]; add w0, w0, w2; eor w0, w0, wzr; .endr
         ret; .cfi_endproc; .size run, . - run
         .bss; .space GAP; .p2align 2; one: .space 4\n";
    for (gap, lifting) in [
        ("0", "--no-lift"),
        ("0x300000", "--no-lift"),
        ("0x300000", "--disable-pass=all"),
    ] {
        let object = sandbox.object(Compiler::Clang, "lib.S", source, &format!("-DGAP={gap}"));
        let flags = format!("-Wl,{lifting},--no-fix-cortex-a53-843419");
        assert!(
            erratum_sequences(&sandbox.read(&link(&sandbox, "plain", false, &[&object, &flags])))
                > 0
        );
        let library = link(
            &sandbox,
            "fixed",
            false,
            &[&object, &flags, "-Wl,--fix-cortex-a53-843419"],
        );
        assert_eq!(
            erratum_sequences(&sandbox.read(&library)),
            0,
            "{gap} {lifting}"
        );
        sandbox.link_caller("", &library);
        assert_eq!(sandbox.run("caller", "fixed").success(), "1500");
    }
}

/// Assembly has the sequence whatever the compiler was told, so only the linker can part it.
#[test]
fn multiplications_are_parted_from_accesses_on_request() {
    let Some(sandbox) = sandbox_for(&Target::AARCH64) else {
        return;
    };
    let source = ".globl run\n.type run,@function\nrun: .cfi_startproc
         mov x0, #0; mov x1, #2; mov x2, #3
         .rept 7; ldr x3, [sp]; madd x0, x1, x2, x0; .endr
         ret; .cfi_endproc; .size run, . - run\n";
    let object = sandbox.object(Compiler::Clang, "lib.S", source, "");
    let sequences = |library: &str| {
        let bytes = sandbox.read(library);
        let words: Vec<u32> = bytes
            .as_chunks()
            .0
            .iter()
            .copied()
            .map(u32::from_le_bytes)
            .collect();
        words
            .windows(2)
            .filter(|pair| *pair == [0xf940_03e3, 0x9b02_0020])
            .count()
    };
    for lifting in ["-Wl,--no-lift", "-Wl,--disable-pass=all"] {
        assert_eq!(
            sequences(&link(&sandbox, "plain", false, &[&object, lifting])),
            7
        );
        let library = link(
            &sandbox,
            "fixed",
            false,
            &[&object, lifting, "-Wl,--verify,--fix-cortex-a53-835769"],
        );
        assert_eq!(sequences(&library), 0, "{lifting}");
        sandbox.link_caller("", &library);
        assert_eq!(sandbox.run("caller", "fixed").success(), "42");
    }
}
