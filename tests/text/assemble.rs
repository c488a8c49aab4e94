//! Turns a test's assembly into a program.

use std::path::Path;

use sotrim_cfg::Program;
use sotrim_lift::{InputMode, InputSource, LinkInput, Symbolic};

use crate::support::{Sandbox, Target, execute};
use crate::{Checked, root};

/// Links one file, with the macro `condition` defined. All the code of the result is still opaque.
pub fn link(
    target: &'static Target,
    path: &Path,
    condition: Option<&str>,
    gc_sections: bool,
) -> Checked<Program> {
    let sandbox = Sandbox::new(target);
    let prelude = root().join("prelude");
    // Together these two take a third of the time that clang takes to start.
    let mut cpp = sandbox.command("cpp");
    cpp.args(["-undef", "-nostdinc", "-o", "input.s"])
        .arg(format!("-D{}", target.machine().to_uppercase()));
    if let Some(condition) = condition {
        cpp.arg(format!("-D{condition}"));
    }
    cpp.arg("-include")
        .arg(prelude.join("start.inc"))
        .arg("-include")
        .arg(path)
        .arg(prelude.join("finish.S"));
    execute(&cpp).checked()?;
    link_input(&sandbox, gc_sections)
}

/// The same for `input.s` in a sandbox, which needs no preprocessor.
pub fn link_input(sandbox: &Sandbox, gc_sections: bool) -> Checked<Program> {
    let target = sandbox.target;
    let triple = if *target == Target::ARM {
        "thumbv7a-linux-gnueabihf"
    } else {
        target.triple
    };
    let mut assembler = sandbox.command("llvm-mc-22");
    execute(assembler.args([
        "-triple",
        triple,
        "-filetype=obj",
        "input.s",
        "-o",
        "input.o",
    ]))
    .checked()?;

    let input = LinkInput {
        source: InputSource::Path(sandbox.path("input.o")),
        mode: InputMode::default(),
    };
    let options = sotrim_lift::Options {
        symbolic: Symbolic::Functions,
        gc_sections,
        ..Default::default()
    };
    Ok(sotrim_lift::link(&[input], &options, None)?.program)
}

pub fn lifted(opaque: &Program) -> Program {
    let mut program = opaque.clone();
    sotrim_lift::code::lift(&mut program);
    program
}
