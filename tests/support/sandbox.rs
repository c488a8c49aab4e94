//! A temporary folder with a toolchain. Commands run inside it, so its files go by their plain
//! names.

use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::{Interface, Outcome, Target, execute, sample};

pub const SOTRIM: &str = env!("CARGO_BIN_EXE_sotrim");
pub const SOTRIM_LD: &str = env!("CARGO_BIN_EXE_sotrim-ld");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compiler {
    /// clang with `-flto`
    Bitcode,
    /// clang with a section for each function and variable
    Clang,
    Gcc,
}

impl Compiler {
    pub const ALL: [Compiler; 3] = [Compiler::Bitcode, Compiler::Clang, Compiler::Gcc];

    /// As in the files that describe a case.
    pub fn name(self) -> &'static str {
        match self {
            Compiler::Bitcode => "bitcode",
            Compiler::Clang => "clang",
            Compiler::Gcc => "gcc",
        }
    }

    /// Of `compilers`, the one whose turn it is, or all in a full run.
    pub fn in_turn(compilers: &[Compiler], turn: usize) -> &[Compiler] {
        sample::in_turn("compiler", compilers, turn)
    }

    /// What the driver needs to link this compiler's objects.
    pub fn link_flag(self) -> Option<String> {
        match self {
            Compiler::Bitcode => Some("-flto".to_owned()),
            Compiler::Clang | Compiler::Gcc => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Linker {
    Sotrim,
    Lld,
}

/// The folder is left behind if the test fails.
pub struct Sandbox {
    pub target: &'static Target,
    folder: TempDir,
}

impl Sandbox {
    pub fn new(target: &'static Target) -> Sandbox {
        Sandbox {
            target,
            folder: TempDir::with_prefix_in("e2e-", env!("CARGO_TARGET_TMPDIR")).unwrap(),
        }
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Leaves the folder behind, for someone to look into.
    pub fn keep(mut self) -> PathBuf {
        self.folder.disable_cleanup(true);
        self.path("")
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        self.make_parent(name);
        std::fs::write(self.path(name), contents).unwrap();
    }

    fn make_parent(&self, name: &str) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
    }

    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.folder.path());
        command
    }

    /// The compiler's driver for the target.
    pub fn driver(&self, compiler: Compiler, is_cxx: bool) -> Command {
        let mut command = match compiler {
            Compiler::Gcc => self.command(format!(
                "{}-{}",
                self.target.triple,
                if is_cxx { "g++" } else { "gcc" }
            )),
            _ => self.command(if is_cxx { "clang++-22" } else { "clang-22" }),
        };
        if compiler != Compiler::Gcc {
            command.arg(format!("--target={}", self.target.triple));
        }
        command.args(self.target.flags);
        command
    }

    /// Compiles position-independent code, and returns the object's name: the source's, ending in
    /// `.o`.
    #[track_caller]
    pub fn compile(&self, compiler: Compiler, source: impl AsRef<Path>, flags: &[&str]) -> String {
        let source = source.as_ref();
        let object = format!("{}.o", source.file_stem().unwrap().display());
        let own: &[&str] = match compiler {
            Compiler::Bitcode => &["-flto", "-ffunction-sections", "-fdata-sections"],
            Compiler::Clang => &["-ffunction-sections", "-fdata-sections"],
            Compiler::Gcc => &[],
        };
        let mut command = self.driver(
            compiler,
            source
                .extension()
                .is_some_and(|extension| extension == "cpp"),
        );
        execute(
            command
                .args(["-w", "-fPIC", "-c"])
                .args(own)
                .args(flags)
                .arg(source)
                .args(["-o", &object]),
        )
        .success();
        object
    }

    /// Links the shared library `output` through clang's driver, which adds the start files and the
    /// C library.
    pub fn link(
        &self,
        linker: Linker,
        output: &str,
        is_cxx: bool,
        args: &[impl AsRef<str>],
    ) -> Outcome {
        self.make_parent(output);
        let soname = Path::new(output).file_name().unwrap().display();
        let mut command = self.driver(Compiler::Clang, is_cxx);
        command.args([
            "-fuse-ld=lld",
            "-shared",
            &format!("-Wl,-soname,{soname}"),
            "-o",
            output,
        ]);
        if linker == Linker::Sotrim {
            command.arg(format!("--ld-path={SOTRIM_LD}"));
        }
        execute(command.args(args.iter().map(AsRef::as_ref)))
    }

    /// Links the executable `output` with lld. It exports its symbols, so they can replace a
    /// library's.
    #[track_caller]
    pub fn link_program(&self, output: &str, is_cxx: bool, args: &[&str]) {
        execute(
            self.driver(Compiler::Clang, is_cxx)
                .args(["-fuse-ld=lld", "-rdynamic", "-o", output])
                .args(args),
        )
        .success();
    }

    /// The command that runs `program`, natively or under qemu, with the libraries in the folder
    /// `libraries`.
    pub fn runner(&self, program: &str, libraries: &str) -> Command {
        if !self.target.is_native() {
            return self.emulated_runner(&self.path(program), libraries);
        }
        let mut command = self.command(self.path(program));
        command.env("LD_LIBRARY_PATH", self.library_path(libraries));
        command
    }

    /// The same under qemu, even on the host's own machine.
    pub fn emulated_runner(&self, program: &Path, libraries: &str) -> Command {
        let mut command = self.command(self.target.qemu);
        command.args(["-L", &format!("/usr/{}", self.target.triple)]);
        command
            .arg(program)
            .env("LD_LIBRARY_PATH", self.library_path(libraries));
        command
    }

    fn library_path(&self, libraries: &str) -> String {
        let (own, folder) = (self.path(libraries), self.path(""));
        format!(
            "{}:{}:/usr/{}/lib",
            own.display(),
            folder.display(),
            self.target.triple
        )
    }

    pub fn run(&self, program: &str, libraries: &str) -> Outcome {
        execute(&self.runner(program, libraries))
    }

    pub fn interface(&self, library: &str) -> Interface {
        Interface::of(&self.read(library))
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.folder.disable_cleanup(true);
            eprintln!(
                "the files of this {} test are in {}",
                self.target.name,
                self.folder.path().display()
            );
        }
    }
}
