//! The command line of a compiler for C or C++.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::Error;
use crate::format::{Optimisation, is_stored_linker_option};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum CcMode {
    #[default]
    Program,
    Library,
    Compile,
    /// Preprocessing, or a question such as `--version`, which clang answers.
    Ask,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Language {
    #[default]
    C,
    Cxx,
}

impl std::fmt::Display for Language {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Language::C => "C",
            Language::Cxx => "C++",
        })
    }
}

#[derive(Debug)]
pub struct Source {
    pub path: PathBuf,
    pub language: Language,
}

#[derive(Debug)]
pub enum CcInput {
    Source(Source),
    File { path: PathBuf, whole: bool },
    Library { name: String, whole: bool },
}

#[derive(Debug, Default)]
pub struct Options {
    /// Whether the command is `sotrim cc` or `sotrim c++`.
    pub driver: Language,
    pub mode: CcMode,
    pub inputs: Vec<CcInput>,
    pub output: Option<PathBuf>,
    pub for_clang: Vec<OsString>,
    /// `-MD` and its kin, which only one of clang's runs gets.
    pub for_dependencies: Vec<OsString>,
    /// After `-MF`.
    pub rule_file: Option<PathBuf>,
    pub optimisation: Option<Optimisation>,
    pub debug: bool,
    pub unsigned_char: bool,
    /// After `-fno-strict-aliasing`. The shim reads the types of accesses, and only then drops them.
    pub loose_aliasing: bool,
    pub strip: bool,
    pub library_paths: Vec<PathBuf>,
    pub soname: Option<String>,
    pub version_scripts: Vec<PathBuf>,
    pub linker_options: Vec<String>,
    /// Symbols for which an archive's member is loaded.
    pub undefined: Vec<String>,
    /// Archives whose symbols are not exported, or `ALL`.
    pub excluded: Vec<String>,
    /// Structs that native code only holds pointers to.
    pub opaque: Vec<String>,
    /// What `-x` and `--whole-archive` say of the inputs that follow.
    pub language: Option<Language>,
    pub whole_archive: bool,
}

const CXX_IN_CC: &str = "`sotrim cc` compiles C, not C++; use `sotrim c++`";

/// In these lists, a name that ends in `*` stands for all that start with it.
const WITH_VALUE: &str =
    "-D -U -I -isystem -iquote -idirafter -include -imacros --param -Xpreprocessor";
const QUESTIONS: &str =
    "-E -M -MM -fsyntax-only --version -dumpversion -dumpmachine -print-* --print-*";
/// The installer decides these, or they make no difference to bitcode.
const IGNORED: &str = "-fPIC -fpic -fPIE -fpie -fno-pic -fno-PIC -fno-pie -fno-PIE -pie -no-pie -pthread -pipe -flto* \
    -fno-lto -ffat-lto-objects -fno-fat-lto-objects -fuse-ld=* --ld-path=* -rdynamic -static-libgcc \
    -static-libstdc++ -stdlib=* -nostdlib++ -nostdinc++ \
    -fno-plt -fplt -funwind-tables -fasynchronous-unwind-tables -fno-unwind-tables -fno-asynchronous-unwind-tables \
    -fomit-frame-pointer -fno-omit-frame-pointer -fsemantic-interposition -fno-semantic-interposition \
    -fstack-clash-protection -fdiscard-value-names -gdwarf* -gz* -gsplit-dwarf -ffunction-sections -fdata-sections";
const UNPORTABLE: &str = "-m* --target* -target -arch --sysroot* -isysroot* -nostdinc -nostdlib -Xclang -Wa,* \
    -Xassembler -fsanitize* -fprofile* --coverage -ftest-coverage -pg -fopenmp* -fshort-enums -fshort-wchar \
    -fpack-struct* -fcf-protection* -ftls-model* -femulated-tls -ffixed-* -fpcc-struct-return -freg-struct-return \
    -fms-* -fblocks -fsjlj-exceptions -fwasm-exceptions \
    -fexperimental-relative-c++-abi-vtables -fc++-abi=* -fnew-alignment* -frounding-math -ffp-model=strict -fgnu-inline-asm -static -S -r -save-temps*";
const LINKER_WITH_VALUE: &str =
    "-soname -h -version-script -rpath -rpath-link -z -L -l -u -undefined -exclude-libs";
const LINKER_IGNORED: &str = "-gc-sections -no-gc-sections -as-needed -no-as-needed -start-group -end-group -( -) -O* \
    -hash-style -export-dynamic -E -shared -rpath-link -fatal-warnings -no-fatal-warnings -warn-* -sort-common \
    -allow-shlib-undefined -no-undefined-version -undefined-version -eh-frame-hdr -pack-dyn-relocs -Bstatic -Bdynamic \
    -x -X -discard-all -push-state -pop-state -color-diagnostics";
const KEYWORDS_IGNORED: &str = "noexecstack text pack-relative-relocs separate-code noseparate-code max-page-size=* \
    common-page-size=*";

fn is_in(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|name| {
        name.strip_suffix('*')
            .map_or(name == word, |start| word.starts_with(start))
    })
}

fn usage(word: &str, cause: &str) -> Error {
    Error::Usage(format!("{word}: {cause}"))
}

impl Options {
    pub fn parse(driver: Language, words: &[OsString]) -> Result<Options, Error> {
        let mut options = Options {
            driver,
            ..Options::default()
        };
        let (mut words, mut linker_words) = (words.iter(), Vec::new());
        while let Some(word) = words.next() {
            let text = word.to_string_lossy();
            if let Some(list) = text.strip_prefix("-Wl,") {
                linker_words.extend(list.split(',').map(String::from));
            } else if text == "-Xlinker" || text == "-z" || text == "-u" {
                if text != "-Xlinker" {
                    linker_words.push(text.to_string());
                }
                linker_words.push(
                    words
                        .next()
                        .ok_or(usage(&text, "a value must follow"))?
                        .to_string_lossy()
                        .into(),
                );
            } else {
                options.compiler_word(word, &mut words)?;
            }
            // The value of a linker's option may come in a later word.
            if !linker_words
                .last()
                .is_some_and(|last| is_in(LINKER_WITH_VALUE, single_dash(last)))
            {
                options.linker_words(std::mem::take(&mut linker_words))?;
            }
        }
        options.linker_words(linker_words)?;
        options.check()
    }

    fn check(mut self) -> Result<Options, Error> {
        let sources = self
            .inputs
            .iter()
            .filter(|input| matches!(input, CcInput::Source(_)))
            .count();
        if self.inputs.is_empty() && self.for_clang.iter().any(|word| word == "-v") {
            self.mode = CcMode::Ask;
        }
        match self.mode {
            CcMode::Compile if sources > 1 && self.output.is_some() => {
                Err(usage("-o", "-c makes one file for each source"))
            }
            CcMode::Compile if sources == 0 => Err(Error::Usage(format!(
                "no {} source to compile",
                self.driver
            ))),
            CcMode::Library | CcMode::Program if self.inputs.is_empty() => {
                Err(Error::Usage("no input files".into()))
            }
            _ => Ok(self),
        }
    }

    fn compiler_word(
        &mut self,
        word: &OsStr,
        rest: &mut std::slice::Iter<'_, OsString>,
    ) -> Result<(), Error> {
        let text = &*word.to_string_lossy();
        let mut value = |name: &str| match &word.as_bytes()[name.len()..] {
            [] => rest
                .next()
                .cloned()
                .ok_or(usage(text, "a value must follow")),
            joined => Ok(OsStr::from_bytes(joined).to_owned()),
        };
        match text {
            _ if !text.starts_with('-') || text == "-" => self.add(word.as_ref())?,
            "-c" => self.mode = self.mode.max(CcMode::Compile),
            "-shared" => self.mode = self.mode.max(CcMode::Library),
            "-s" => self.strip = true,
            "-fstrict-aliasing" => self.loose_aliasing = false,
            "-fno-strict-aliasing" => self.loose_aliasing = true,
            _ if is_in(QUESTIONS, text) => {
                self.mode = CcMode::Ask;
                // As for `-MD`, below.
                self.for_clang.push(if text == "-M" {
                    "-MM".into()
                } else {
                    word.into()
                });
            }
            _ if is_in(IGNORED, text) => {}
            _ if is_in(UNPORTABLE, text) => {
                return Err(usage(
                    text,
                    "portable bitcode cannot be made with this option",
                ));
            }
            // The support library's headers are gone once the command ends, so no rule may name
            // them.
            "-MD" | "-MMD" => self.for_dependencies.push("-MMD".into()),
            "-MP" | "-MG" => self.for_dependencies.push(word.into()),
            _ if is_in("-Wp,-MD,* -Wp,-MMD,*", text) => {
                self.for_dependencies.push("-MMD".into());
                self.rule_file = text.splitn(3, ',').last().map(PathBuf::from);
            }
            _ if text.starts_with("-MF") => self.rule_file = Some(value("-MF")?.into()),
            _ if is_in("-MT* -MQ*", text) => self
                .for_dependencies
                .extend([text[..3].into(), value(&text[..3])?]),
            _ if text.starts_with("-o") => self.output = Some(value("-o")?.into()),
            _ if text.starts_with("-L") => self.library_paths.push(value("-L")?.into()),
            _ if text.starts_with("-l") => self.add_library(&value("-l")?.to_string_lossy()),
            _ if text.starts_with("-x") => match value("-x")?.to_string_lossy().as_ref() {
                "none" => self.language = None,
                "c" => self.language = Some(Language::C),
                "c++" if self.driver == Language::Cxx => self.language = Some(Language::Cxx),
                "c++" => return Err(Error::Refused(format!("-x c++: {CXX_IN_CC}"))),
                language => {
                    return Err(Error::Refused(format!(
                        "-x {language}: only C and C++ are portable"
                    )));
                }
            },
            _ if text.starts_with("-O") => self.optimisation = Some(level(text)?),
            _ if text.starts_with("-g") => self.debug = text != "-g0",
            _ if text.starts_with("--opaque=") => self
                .opaque
                .extend(text["--opaque=".len()..].split(',').map(String::from)),
            _ if text.starts_with("-I") => {
                // The machine's own C library lives there, and must not hide the portable one.
                let folder = value("-I")?;
                let option = if Path::new(&folder) == Path::new("/usr/include") {
                    "-idirafter"
                } else {
                    "-I"
                };
                self.for_clang.extend([option.into(), folder]);
            }
            _ if is_in(WITH_VALUE, text) => self.for_clang.extend([word.into(), value(text)?]),
            _ => {
                if is_in(
                    "-fsigned-char -funsigned-char -fno-signed-char -fno-unsigned-char",
                    text,
                ) {
                    self.unsigned_char = is_in("-funsigned-char -fno-signed-char", text);
                }
                self.for_clang.push(word.into());
            }
        }
        Ok(())
    }

    fn add(&mut self, path: &Path) -> Result<(), Error> {
        let extension = path.extension().unwrap_or_default().to_string_lossy();
        let is_cxx = is_in("cc cp cpp cxx c++ C CPP hh hpp hxx", &extension);
        let is_source = is_cxx || extension == "c" || extension == "h" || path == "-";
        let refusal = match &*extension {
            _ if is_cxx && self.language.is_none() && self.driver == Language::C => CXX_IN_CC,
            _ if is_source || self.language.is_some() => {
                self.inputs.push(CcInput::Source(Source {
                    path: path.into(),
                    language: self.language.unwrap_or(self.driver),
                }));
                return Ok(());
            }
            "m" | "mm" => "Objective-C is not portable",
            "s" | "S" | "sx" | "asm" => "assembly is not portable",
            "i" | "ii" => "preprocessed source is for one width of pointer, and so is not portable",
            _ => {
                self.inputs.push(CcInput::File {
                    path: path.into(),
                    whole: self.whole_archive,
                });
                return Ok(());
            }
        };
        Err(Error::in_file(path, refusal))
    }

    fn add_library(&mut self, name: &str) {
        self.inputs.push(CcInput::Library {
            name: name.into(),
            whole: self.whole_archive,
        });
    }

    fn linker_words(&mut self, words: Vec<String>) -> Result<(), Error> {
        let mut words = words.iter();
        while let Some(word) = words.next() {
            let (name, value) = match single_dash(word) {
                name if is_in(LINKER_WITH_VALUE, name) => (
                    name,
                    words
                        .next()
                        .ok_or(usage(word, "a value must follow"))?
                        .as_str(),
                ),
                joined if is_in("-z* -L* -l*", joined) => joined.split_at(2),
                other => other.split_once('=').unwrap_or((other, "")),
            };
            let stored = [
                format!("{name}{value}"),
                format!("-{name}"),
                format!("-{name}={value}"),
            ];
            match name {
                "-soname" | "-h" => self.soname = Some(value.into()),
                "-version-script" => self.version_scripts.push(value.into()),
                "-L" => self.library_paths.push(value.into()),
                "-l" => self.add_library(value),
                "-u" | "-undefined" => self.undefined.push(value.into()),
                "-exclude-libs" => self
                    .excluded
                    .extend(value.split([',', ':']).map(String::from)),
                "-whole-archive" | "-no-whole-archive" => {
                    self.whole_archive = name == "-whole-archive"
                }
                "-s" | "-S" | "-strip-all" | "-strip-debug" => self.strip = true,
                "-z" if is_in(KEYWORDS_IGNORED, value) => {}
                _ if is_in(LINKER_IGNORED, name) => {}
                _ if !word.starts_with('-') => self.add(word.as_ref())?,
                _ => {
                    let mut spellings = stored.into_iter().filter(|option| option.ends_with(value));
                    let option = spellings.find(|option| is_stored_linker_option(option));
                    self.linker_options.push(option.ok_or(usage(
                        word,
                        "portable bitcode cannot be linked with this option",
                    ))?);
                }
            }
        }
        Ok(())
    }
}

/// A linker's long options take one dash or two.
fn single_dash(word: &str) -> &str {
    if word.starts_with("--") {
        &word[1..]
    } else {
        word
    }
}

fn level(option: &str) -> Result<Optimisation, Error> {
    Ok(match &option["-O".len()..] {
        "0" => Optimisation::O0,
        "" | "1" | "g" => Optimisation::O1,
        "2" => Optimisation::O2,
        "3" | "4" | "fast" => Optimisation::O3,
        "s" => Optimisation::Os,
        "z" => Optimisation::Oz,
        _ => return Err(usage(option, "unknown optimisation level")),
    })
}
