//! The compilers and flags on both sides of the comparison.

use std::process::Command;

use clap::ValueEnum;

/// Both linkers get these.
pub const SIZE_FLAGS: &str = "-s -Wl,--gc-sections,--icf=all,-O2,-z,pack-relative-relocs,--hash-style=gnu \
    -Wl,-Bsymbolic-functions,--as-needed,--no-rosegment";

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum CorpusArch {
    Aarch64,
    #[value(name = "x86_64")]
    X86_64,
    Arm,
    I386,
}

/// What the linker is handed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum InputForm {
    /// From clang -Oz -flto
    Bitcode,
    /// From clang -Oz, with function sections
    Objects,
    /// From gcc -O2, without function sections
    Gcc,
}

/// How the command line spells a choice.
pub fn name(choice: impl ValueEnum) -> String {
    choice
        .to_possible_value()
        .map(|value| value.get_name().to_owned())
        .unwrap_or_default()
}

impl CorpusArch {
    pub fn triple(self) -> &'static str {
        match self {
            CorpusArch::Aarch64 => "aarch64-linux-gnu",
            CorpusArch::X86_64 => "x86_64-linux-gnu",
            CorpusArch::Arm => "arm-linux-gnueabihf",
            CorpusArch::I386 => "i686-linux-gnu",
        }
    }

    fn flags(self) -> &'static [&'static str] {
        match self {
            CorpusArch::Aarch64 | CorpusArch::X86_64 => &[],
            CorpusArch::Arm => &["-march=armv7-a+fp", "-mthumb", "-funwind-tables"],
            CorpusArch::I386 => &["-mssse3", "-mfpmath=sse"],
        }
    }

    pub fn compiler(self, input: InputForm, cxx: bool) -> Command {
        let mut command = match input {
            InputForm::Gcc => Command::new(format!(
                "{}-{}",
                self.triple(),
                if cxx { "g++" } else { "gcc" }
            )),
            InputForm::Bitcode | InputForm::Objects => {
                let mut clang = Command::new(if cxx { "clang++-22" } else { "clang-22" });
                clang.arg(format!("--target={}", self.triple()));
                clang
            }
        };
        command.args(self.flags());
        command
    }

    /// Where the cross compiler's C library is.
    pub fn root(self) -> String {
        format!("/usr/{}", self.triple())
    }

    /// What goes before a program's name to run it.
    pub fn emulator(self) -> Vec<String> {
        let native = name(self) == std::env::consts::ARCH;
        if native {
            Vec::new()
        } else {
            vec![format!("qemu-{}", name(self)), "-L".into(), self.root()]
        }
    }
}

impl InputForm {
    pub fn flags(self) -> &'static str {
        match self {
            InputForm::Bitcode => {
                "-Oz -flto -ffunction-sections -fdata-sections -fno-semantic-interposition"
            }
            InputForm::Objects => {
                "-Oz -ffunction-sections -fdata-sections -fno-semantic-interposition"
            }
            InputForm::Gcc => "-O2 -fno-semantic-interposition",
        }
    }
}

/// What sotrim asks of LLVM, which anyone can also ask of lld. Keep it equal to `FOR_SIZE` in
/// `aot/src/llvm/settings.rs`, whose crate needs LLVM.
const FRUGAL: &str = "-inline-call-penalty=5 -enable-misched=false -enable-post-misched=false -disable-machine-licm \
    -enable-pre=false -enable-load-pre=false -split-spill-mode=size";

/// Options for LLVM inside lld.
#[derive(Clone, Copy, Debug)]
pub enum Recipe {
    Plain,
    IpraOnly,
    OutlineAndMerge,
    OutlineLarge,
    OutlineLargeAndMerge,
}

impl Recipe {
    /// With `frugal`, sotrim's own options follow.
    pub fn flags(self, frugal: bool) -> Vec<String> {
        const OUTLINE: &str = "-enable-machine-outliner -enable-linkonceodr-outlining -machine-outliner-reruns=3 -enable-ipra";
        const LARGE: &str = "-outliner-benefit-threshold=28";
        const MERGE: &str = "-enable-global-merge-func";
        let lists: &[&str] = match self {
            Recipe::Plain => &[],
            Recipe::IpraOnly => &["-enable-machine-outliner=never -enable-ipra"],
            Recipe::OutlineAndMerge => &[OUTLINE, MERGE],
            Recipe::OutlineLarge => &[OUTLINE, LARGE],
            Recipe::OutlineLargeAndMerge => &[OUTLINE, LARGE, MERGE],
        };
        let mut lists = lists.to_vec();
        if frugal {
            lists.push(FRUGAL);
        }
        lists
            .into_iter()
            .flat_map(str::split_whitespace)
            .map(|option| format!("-Wl,-mllvm,{option}"))
            .collect()
    }
}
