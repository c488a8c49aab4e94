//! Finds the test files, and reads the directives in their comments.
//!
//! A file is assembly (`.S`), which may use the macros in `prelude/`, or the model's text form
//! (`.txt`).
//!
//! | directive | meaning |
//! |---|---|
//! | `test: TARGETS WORDS` | One test for each target in the list, or for `all`. |
//! | `unless MACRO [TARGETS] [WORDS]: WHY` | One more, with `MACRO` defined. No pass may fire. |
//! | `opaque: NAME: REASON` | Each opaque piece, in order. All else must be lifted. |
//! | `has: TEXT` | A later line of the result holds it. `...` skips text. |
//! | `lacks: TEXT` | No line of the result holds it. |
//! | `not run: NAMES: WHY` | These functions or blocks cannot be run. |
//!
//! `unless` is how a condition of soundness is tested. The same file without the macro makes the
//! pass fire, so it is the condition that stops the pass, and not some accident of the input.
//!
//! | word | meaning |
//! |---|---|
//! | `passes=A,B` | What runs, once each. The default is the folder's pass. |
//! | `stress`, `icf=MODE`, `keep=FUNCTION` | As the linker's options. |
//! | `unchanged` | No pass may fire. |
//! | `numbers=N` | Every input is a number below N, as an index must be. |
//! | `stack-arguments=N` | Imports take N words on the stack. |
//! | `ignore=REGISTERS` | These may rightly differ afterwards. |
//! | `resume` | A handler steps over each trap. |

use std::fs;
use std::path::{Path, PathBuf};

use sotrim_passes::{Icf, Options, Pass, SpeedBias};

use crate::execution::RunSettings;
use crate::support::Target;
use crate::{Checked, root};

#[derive(Clone)]
pub struct TextCase {
    pub name: String,
    pub path: PathBuf,
    pub target: &'static Target,
    /// The macro of an `unless` directive.
    pub condition: Option<String>,
    /// The pass that the folder is named for. A test of the lifter has none.
    pub subject: Option<Pass>,
    pub passes: Vec<Pass>,
    pub options: Options,
    pub keep: Vec<String>,
    pub unchanged: bool,
    pub opaque: Vec<String>,
    pub has: Vec<String>,
    pub lacks: Vec<String>,
    /// The file that holds the whole result. A pass that fires has one, unless `has` describes its
    /// result.
    pub expected: Option<PathBuf>,
    pub run: RunSettings,
}

/// Every pass that must have tests.
pub fn subjects() -> impl Iterator<Item = Pass> {
    Pass::ALL.iter().copied().chain([Pass::Protect])
}

pub fn files_in(folder: &Path) -> Checked<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder).map_err(|cause| format!("{}: {cause}", folder.display()))? {
        paths.push(entry?.path());
    }
    paths.sort();
    Ok(paths)
}

pub fn is_expected_file(path: &Path) -> bool {
    path.extension() == Some("expected".as_ref())
}

pub fn read_all() -> Checked<Vec<TextCase>> {
    let mut folders = vec![(root().join("lift"), None)];
    for folder in files_in(&root().join("passes"))? {
        let subject = subjects().find(|pass| folder.ends_with(pass.name()));
        let subject = subject.ok_or(format!("{} is not named for a pass", folder.display()))?;
        folders.push((folder, Some(subject)));
    }
    let mut cases = Vec::new();
    for (folder, subject) in folders {
        for path in files_in(&folder)?
            .iter()
            .filter(|path| !is_expected_file(path))
        {
            let in_file = |fault: libtest_mimic::Failed| {
                format!("{}: {}", path.display(), fault.message().unwrap())
            };
            cases.extend(read_file(path, subject).map_err(in_file)?);
        }
    }
    Ok(cases)
}

/// What follows `keyword` in each comment that starts with it.
fn directives<'a>(source: &'a str, keyword: &str) -> Vec<&'a str> {
    let comments = source
        .lines()
        .filter_map(|line| line.strip_prefix("// ").or(line.strip_prefix("; ")));
    comments
        .filter_map(|comment| comment.strip_prefix(keyword))
        .collect()
}

fn parse_targets(list: &str) -> Option<Vec<&'static Target>> {
    if list == "all" {
        return Some(Target::ALL.iter().collect());
    }
    list.split(',')
        .map(|name| Target::ALL.iter().find(|target| target.machine() == name))
        .collect()
}

fn read_file(path: &Path, subject: Option<Pass>) -> Checked<Vec<TextCase>> {
    let source = fs::read_to_string(path)?;
    let [header] = directives(&source, "test: ")[..] else {
        return Err("it needs one `test:` directive".into());
    };
    let (list, words) = header.split_once(' ').unwrap_or((header, ""));
    let targets = parse_targets(list).ok_or(format!("unknown target in `{list}`"))?;

    let mut cases = Vec::new();
    for &target in &targets {
        let mut case = TextCase::new(path, &source, subject, target)?;
        for word in words.split_whitespace() {
            case.apply(word)?;
        }
        if subject.is_some() && !case.unchanged && case.has.is_empty() {
            let extension = match targets.len() {
                1 => "expected".to_owned(),
                _ => format!("{}.expected", target.machine()),
            };
            case.expected = Some(path.with_extension(extension));
        }
        for directive in directives(&source, "unless ") {
            cases.extend(case.under_condition(directive)?);
        }
        cases.push(case);
    }
    Ok(cases)
}

impl TextCase {
    fn new(
        path: &Path,
        source: &str,
        subject: Option<Pass>,
        target: &'static Target,
    ) -> Checked<TextCase> {
        let owned = |keyword| {
            directives(source, keyword)
                .into_iter()
                .map(str::to_owned)
                .collect()
        };
        let mut run = RunSettings::default();
        for directive in directives(source, "not run: ") {
            let (names, _why) = directive.split_once(": ").ok_or("`not run` must say why")?;
            run.excused.extend(names.split(' ').map(str::to_owned));
        }
        let folder = subject.map_or("lift".to_owned(), |pass| format!("passes::{}", pass.name()));
        let stem = path.file_prefix().unwrap().display();
        Ok(TextCase {
            name: format!("{folder}::{stem}::{}", target.machine()),
            path: path.to_owned(),
            target,
            condition: None,
            subject,
            passes: subject
                .into_iter()
                .filter(|&pass| pass != Pass::Protect)
                .collect(),
            options: Options {
                speed_bias: SpeedBias(0),
                ..Options::default()
            },
            keep: Vec::new(),
            unchanged: false,
            opaque: owned("opaque: "),
            has: owned("has: "),
            lacks: owned("lacks: "),
            expected: None,
            run,
        })
    }

    fn apply(&mut self, word: &str) -> Checked {
        match word.split_once('=').unwrap_or((word, "")) {
            ("passes", names) => {
                let parse = |name| Pass::from_name(name).ok_or(format!("unknown pass `{name}`"));
                self.passes = names.split(',').map(parse).collect::<Result<_, _>>()?;
            }
            ("stress", "") => self.options.stress = true,
            ("icf", "all") => self.options.icf = Icf::All,
            ("icf", "none") => self.options.icf = Icf::None,
            ("keep", function) => self.keep.push(function.to_owned()),
            ("unchanged", "") => self.unchanged = true,
            ("numbers", limit) => self.run.numbers_below = limit.parse()?,
            ("stack-arguments", count) => self.run.stack_arguments = count.parse()?,
            ("ignore", registers) => self
                .run
                .ignored
                .extend(registers.split(',').map(str::to_owned)),
            ("resume", "") => self.run.resumes_traps = true,
            _ => return Err(format!("unknown word `{word}`").into()),
        }
        Ok(())
    }

    /// The test that an `unless` directive makes of this one. `None` if the directive is for other
    /// targets.
    fn under_condition(&self, directive: &str) -> Checked<Option<TextCase>> {
        if self.unchanged {
            return Err("`unless` needs a test that fires".into());
        }
        let (words, _why) = directive.split_once(": ").ok_or("`unless` must say why")?;
        let (condition, words) = words.split_once(' ').unwrap_or((words, ""));
        let mut case = TextCase {
            name: format!("{}::unless_{}", self.name, condition.to_lowercase()),
            condition: Some(condition.to_owned()),
            unchanged: true,
            has: Vec::new(),
            lacks: Vec::new(),
            expected: None,
            ..self.clone()
        };
        for word in words.split_whitespace() {
            match parse_targets(word) {
                Some(targets) if targets.contains(&self.target) => {}
                Some(_) => return Ok(None),
                None => case.apply(word)?,
            }
        }
        Ok(Some(case))
    }
}
