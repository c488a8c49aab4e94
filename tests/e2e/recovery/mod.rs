//! What `sotrim shrink` recovers of a linked library: what is lifted, what is pinned, what is
//! refused, and why.
//!
//! Each library is a few lines of assembly. One that is not refused is written back with no pass
//! run, and must work.

mod arm;
mod i386;
mod unknown;

use sotrim_cfg::{Program, Target as RefTarget};
use sotrim_elf::LinkedFile;
use sotrim_isa::Step;
use sotrim_lift::recover::{LinkedLibrary, Stop, WritableProgram};

use crate::support::{Compiler, Sandbox, Target, execute, targets, words};

/// `function` and `end` bracket a function that has an FDE. `enter_frame` and `leave_frame` make
/// and release a frame for calls.
const PRELUDE: &str = r"
    .macro function name; \name: .type \name, %function; .cfi_startproc; .endm
    .macro export name; .globl \name; function \name; .endm
    .macro end name; .cfi_endproc; .size \name, . - \name; .endm
#ifdef __x86_64__
    .intel_syntax noprefix
    .macro enter_frame; push rcx; .cfi_adjust_cfa_offset 8; .endm
    .macro leave_frame; pop rcx; .cfi_adjust_cfa_offset -8; .endm
    .macro result number; mov eax, \number; .endm
    .macro address label; lea rax, [rip + \label]; .endm
    .macro load label; mov eax, [rip + \label]; .endm
    .macro call_address; call rax; .endm
#elif defined __aarch64__
    .macro enter_frame; str x30, [sp, -16]!; .cfi_adjust_cfa_offset 16; .cfi_offset x30, -16; .endm
    .macro leave_frame; ldr x30, [sp], 16; .cfi_adjust_cfa_offset -16; .cfi_restore x30; .endm
    .macro result number; mov w0, \number; .endm
    .macro address label; adrp x0, \label; add x0, x0, :lo12:\label; .endm
    .macro load label; adrp x0, \label; ldr w0, [x0, :lo12:\label]; .endm
    .macro call_address; blr x0; .endm
    .macro call label; bl \label; .endm
#endif
    .section .note.GNU-stack
    .data; .balign 8; cell: .long 42
    .text
";

/// A `run` that returns 42 and needs nothing else.
const RUN: &str = "export run; result 42; ret; end run";

/// Those that [`PRELUDE`] has all its macros for.
fn lifted_targets() -> impl Iterator<Item = &'static Target> {
    targets()
        .into_iter()
        .filter(|&target| [Target::AARCH64, Target::X86_64].contains(target))
}

fn selected(wanted: Target) -> Option<&'static Target> {
    targets().into_iter().find(|&target| *target == wanted)
}

/// A folder with `before/libsubject.so`. A semicolon ends a line of `source`.
#[track_caller]
fn link(target: &'static Target, source: &str) -> Sandbox {
    let sandbox = Sandbox::new(target);
    sandbox.write(
        "subject.S",
        format!("{PRELUDE}{source}\n").replace(';', "\n"),
    );
    sandbox.tool("mkdir before after");
    let args = "-shared -nostdlib -s -fuse-ld=lld subject.S -o before/libsubject.so \
        -Wl,-soname,libsubject.so,-Bsymbolic,--no-relax,-z,max-page-size=4096";
    execute(sandbox.driver(Compiler::Clang, false).args(words(args))).success();
    sandbox
}

fn recover(sandbox: &Sandbox) -> Result<WritableProgram, Stop> {
    let bytes = sandbox.read("before/libsubject.so");
    let library = LinkedLibrary::read(&bytes, &LinkedFile::parse(&bytes).unwrap())?;
    let mut recovered = library.freeing_code(None, &[])?;
    recovered.lift()?;
    recovered.finish()
}

/// Recovers the library, and checks that `run` returns 42 before and after.
#[track_caller]
fn rewrite(target: &'static Target, source: &str) -> WritableProgram {
    let sandbox = link(target, source);
    let recovered = recover(&sandbox).unwrap_or_else(|stop| panic!("{}: {stop:?}", target.name));
    sotrim_cfg::verify(&recovered.program).unwrap();
    let options = sotrim_emit::Options {
        max_page_size: Some(4096),
        ..Default::default()
    };
    sandbox.write(
        "after/libsubject.so",
        sotrim_emit::write(&recovered.program, &options)
            .unwrap()
            .bytes,
    );
    sandbox.link_caller("int outside(void) { return 42; }", "before/libsubject.so");
    for folder in ["before", "after"] {
        assert_eq!(
            sandbox.run("caller", folder).success(),
            "42",
            "{} {folder}",
            target.name
        );
    }
    recovered
}

#[track_caller]
fn lifted(target: &'static Target, source: &str) -> Program {
    let recovered = rewrite(target, source);
    assert_eq!(recovered.opaque, [], "{}", target.name);
    recovered.program
}

/// Asserts that one piece of code is pinned, and for this reason. Returns why any other is opaque,
/// though it may move.
#[track_caller]
fn assert_pinned(target: &'static Target, source: &str, reason: &str) -> Vec<String> {
    let (pinned, movable): (Vec<_>, Vec<_>) = rewrite(target, source)
        .opaque
        .into_iter()
        .partition(|code| code.pinned);
    assert_eq!(
        pinned.iter().map(|code| &code.reason).collect::<Vec<_>>(),
        [reason],
        "{}",
        target.name
    );
    movable.into_iter().map(|code| code.reason).collect()
}

/// Asserts that some code is pinned for a reason that says this, and that other code is lifted.
#[track_caller]
fn assert_stays(target: &'static Target, source: &str, reason: &str) {
    let WritableProgram {
        program, opaque, ..
    } = rewrite(target, source);
    let stays = (opaque.iter()).any(|code| code.pinned && code.reason.contains(reason));
    assert!(
        stays && !program.function_order.is_empty(),
        "{}: {opaque:?}",
        target.name
    );
}

#[track_caller]
fn assert_refused(target: &'static Target, source: &str, reason: &str) {
    match recover(&link(target, source)) {
        Err(Stop::Obstacle(found)) => assert!(found.contains(reason), "{}: {found}", target.name),
        Err(other) => panic!("{}: {other:?}", target.name),
        Ok(_) => panic!("{}: it was not refused", target.name),
    }
}

fn function_names(program: &Program) -> Vec<String> {
    program
        .function_order
        .iter()
        .map(|&id| program.functions[id].name.to_string())
        .collect()
}

fn operands(program: &Program) -> impl Iterator<Item = RefTarget> {
    let insts = program
        .blocks
        .values()
        .iter()
        .flat_map(|block| &block.insts);
    insts.filter_map(|inst| Some(inst.operand()?.target))
}

#[test]
fn each_fde_becomes_a_function_and_data_is_still_found() {
    let source = "export run; enter_frame; call hidden; leave_frame; ret; end run
        function hidden; load cell; ret; end hidden";
    for target in lifted_targets() {
        let names = function_names(&lifted(target, source));
        assert!(
            matches!(&names[..], [run, hidden] if run == "run" && hidden.starts_with("sub_")),
            "{names:?}"
        );
    }
}

#[test]
fn a_call_through_the_plt_names_its_import() {
    for target in lifted_targets() {
        let program = lifted(
            target,
            "export run; enter_frame; call outside; leave_frame; ret; end run",
        );
        let is_import =
            |to| matches!(to, RefTarget::Symbol(id) if *program.symbols[id].name == *b"outside");
        assert!(operands(&program).any(is_import), "{}", target.name);
    }
}

#[test]
fn the_address_of_a_function_follows_it() {
    let source = "export run; enter_frame; address hidden; call_address; leave_frame; ret; end run
        .balign 64; function hidden; result 42; ret; end hidden";
    for target in lifted_targets() {
        let program = lifted(target, source);
        let entry = program.functions[program.function_order[1]].blocks[0];
        assert!(
            operands(&program).any(|to| to == RefTarget::Block(entry)),
            "{}",
            target.name
        );
    }
}

#[test]
fn a_jump_table_is_found_by_its_entries() {
    let source = "export run
#ifdef __x86_64__
        mov edi, 1; lea rcx, [rip + table]; cmp edi, 2; ja first
        movsxd rax, dword ptr [rcx + rdi * 4]; add rax, rcx; jmp rax
#else
        mov w1, 1; address table; cmp w1, 2; b.hi first
        ldrb w0, [x0, w1, uxtw]; adr x2, first; add x0, x2, w0, sxtb 2; br x0
#endif
        first: result 1; ret
        second: result 42; ret
        third: result 3; ret
        end run
        .section .rodata; .balign 4
#ifdef __x86_64__
        table: .long first - table, second - table, third - table
#else
        table: .byte 0, (second - first) / 4, (third - first) / 4
#endif";
    for target in lifted_targets() {
        let program = lifted(target, source);
        let sizes: Vec<_> = program
            .tables
            .values()
            .iter()
            .map(|table| table.targets.len())
            .collect();
        assert_eq!(sizes, [3], "{}", target.name);
    }
}

#[test]
fn a_frameless_routine_on_its_callers_registers_is_taken_for_outlined() {
    let source = "
#ifdef __x86_64__
        export run; push rbx; .cfi_adjust_cfa_offset 8; .cfi_offset rbx, -16
        call part; mov eax, ebx; pop rbx; .cfi_adjust_cfa_offset -8; ret; end run
        function part; mov ebx, 42; ret; end part
#else
        export run; stp x19, x30, [sp, -16]!; .cfi_adjust_cfa_offset 16; .cfi_offset x19, -16; .cfi_offset x30, -8
        call part; mov w0, w19; ldp x19, x30, [sp], 16; .cfi_adjust_cfa_offset -16; ret; end run
        function part; mov w19, 42; ret; end part
#endif";
    for target in lifted_targets() {
        let names = function_names(&lifted(target, source));
        assert!(names[1].starts_with("OUTLINED_FUNCTION_"), "{names:?}");
    }
}

#[test]
fn an_adr_that_stands_for_an_adrp_at_the_end_of_a_page_is_one_again() {
    let Some(target) = selected(Target::AARCH64) else {
        return;
    };
    let source = ".balign 4096; export run; .rept 1022; add x1, x1, 1; .endr
        adr x0, page; ldr w0, [x0, 8]; ret; end run
        .data; .balign 4096; page: .long 0, 0, 42";
    let program = lifted(target, source);
    let mut steps = program
        .blocks
        .values()
        .iter()
        .flat_map(|block| &block.insts)
        .flat_map(|inst| inst.op.steps());
    assert!(steps.any(|step| matches!(step, Step::Page { .. })));
}

#[test]
fn a_function_that_is_called_in_its_middle_is_pinned() {
    let source = "export run; enter_frame; call middle; leave_frame; ret; end run
        function both; result 1; middle: result 42; ret; end both";
    for target in lifted_targets() {
        let caller = assert_pinned(target, source, "it is entered in the middle");
        assert_eq!(caller, ["a call into the middle of a function"]);
    }
}

#[test]
fn a_function_whose_label_another_takes_is_pinned() {
    let source = "export run; enter_frame
#ifdef __x86_64__
        address middle
#else
        adr x0, middle
#endif
        call_address; leave_frame; ret; end run
        function both; result 1; middle: result 42; ret; end both";
    for target in lifted_targets() {
        let taker = assert_pinned(target, source, "the address of a label in it is taken");
        assert_eq!(taker, ["the address of a label is taken"]);
    }
}

#[test]
fn code_with_no_fde_is_pinned_if_its_address_is_taken() {
    let source = "export run; enter_frame; address bare; call_address; leave_frame; ret; end run
        bare: result 42; ret";
    for target in lifted_targets() {
        assert_pinned(
            target,
            source,
            "its address is taken, and it has no unwind data to show that it is a function",
        );
    }
}

#[test]
fn code_that_a_list_of_distances_leads_to_is_pinned() {
    let source = r#"export run; result 1; fault: result 42; ret; end run
        .section faults, "a"; .balign 4; .long fault - ."#;
    for target in lifted_targets() {
        assert_pinned(target, source, "data may hold its distance from there");
    }
}

#[test]
fn a_page_of_code_that_is_stored_pins_the_code_in_it() {
    let Some(target) = selected(Target::AARCH64) else {
        return;
    };
    let source = "export run; sub sp, sp, 16; .cfi_adjust_cfa_offset 16; adrp x0, run; str x0, [sp]
        add sp, sp, 16; .cfi_adjust_cfa_offset -16; result 42; ret; end run";
    assert_pinned(
        target,
        source,
        "code may form its address in a way that cannot be followed",
    );
}

#[test]
fn a_call_for_its_own_address_is_refused() {
    for target in lifted_targets() {
        assert_refused(
            target,
            "export run; call next; next: ret; end run",
            "takes its own address",
        );
    }
}

/// A `run` that loads 42 from after its end, where other constants look like instructions that hold
/// addresses.
fn with_literals(target: &Target, rest: &str) -> String {
    let (load, others) = if *target == Target::AARCH64 {
        ("ldr w0, pool", "0x90000020, 0x94001000, 0xffffffff")
    } else {
        ("load pool", "0x001000e8, 0x06060600")
    };
    format!(
        "export run; {load}; ret; end run; pool: .long 42, {others}; export other; {rest}; ret; end other"
    )
}

#[test]
fn constants_between_functions_stay_with_their_reader() {
    for target in lifted_targets() {
        let recovered = rewrite(target, &with_literals(target, "result 1"));
        let opaque: Vec<_> = recovered
            .opaque
            .iter()
            .map(|it| (&*it.name, it.pinned))
            .collect();
        assert_eq!(opaque, [("run", false)]);
        assert_eq!(function_names(&recovered.program), ["other"]);
        let mut objects = recovered.program.data.values().iter();
        assert!(objects.all(|data| data.opaque.is_none() || data.fixups.is_empty()));
    }
}

#[test]
fn a_section_whose_bounds_are_known_is_pinned_whole() {
    for target in lifted_targets() {
        let source = r#"export run; enter_frame; address __start_hooks; call_address; leave_frame; ret; end run
            .section hooks, "ax"; .balign 4; .hidden __start_hooks
            function first; result 42; ret; end first; function second; ret; end second"#;
        let opaque = rewrite(target, source).opaque;
        let reasons: Vec<_> = opaque.iter().map(|it| (&*it.reason, it.pinned)).collect();
        assert_eq!(
            reasons,
            [("the program may know the bounds of its section", true)]
        );
        assert!(opaque[0].bytes > 6, "{opaque:?}");
    }
}

#[test]
fn a_library_with_no_fde_is_refused() {
    for target in lifted_targets() {
        assert_refused(
            target,
            ".globl run; run: result 42; ret",
            "it has no unwind tables",
        );
    }
}

#[test]
fn sections_that_the_program_may_search_are_refused() {
    for target in lifted_targets() {
        let code = format!(r#"{RUN}; .section .hooks, "ax"; .balign 4; ret"#);
        assert_refused(target, &code, "it has code in a section named .hooks");
        let list = format!(r#"{RUN}; .section __ex_table, "a"; .long 0"#);
        assert_refused(
            target,
            &list,
            "its section __ex_table lists places in the code",
        );
    }
}

#[test]
fn a_call_by_a_distance_from_data_is_refused() {
    let source = "export run; enter_frame; address cell
#ifdef __x86_64__
        movsxd rcx, dword ptr [rax]; add rax, rcx
#else
        ldrsw x1, [x0]; add x0, x0, x1
#endif
        call_address; leave_frame; ret; end run";
    for target in lifted_targets() {
        assert_refused(target, source, "reaches code by a distance from data");
    }
}
