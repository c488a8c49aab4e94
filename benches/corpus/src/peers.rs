//! sotrim beside its peers on the machine that runs this: size, speed, and the cost of the link.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use crate::Result;
use crate::cache::{Cache, file_digest, run};
use crate::libraries::CorpusLibrary;
use crate::subject::{CorpusBuild, DRIVERS, LIBRARY, LinkerUnderTest, Prepared, deflated_bytes};
use crate::toolchain::{CorpusArch, InputForm};

/// Each workload's time is the best of so many runs, which take turns between the contenders.
const RUNS: usize = 5;
/// A workload that is quicker than this, in seconds, mostly times its own start.
const BRIEF: f64 = 0.04;

const GCC_FLAGS: &str = "-Os -flto -ffunction-sections -fdata-sections -fno-semantic-interposition";
const GNU_LD_FLAGS: &str = "-flto=auto -s -Wl,--gc-sections,-O2,-z,pack-relative-relocs,-z,noseparate-code \
    -Wl,--hash-style=gnu,-Bsymbolic-functions,--as-needed";
const BOLT_FLAGS: &str =
    "--icf=all --use-old-text --use-gnu-stack --no-huge-pages --align-text=16 --align-functions=1";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Contender {
    TunedLld,
    Lld,
    Gcc,
    Bolt,
    Sotrim,
    Compressed,
    Fast,
    Trained,
    Objects,
}

impl Contender {
    /// The first is the baseline.
    pub const ALL: [Contender; 9] = [
        Self::TunedLld,
        Self::Lld,
        Self::Gcc,
        Self::Bolt,
        Self::Sotrim,
        Self::Compressed,
        Self::Fast,
        Self::Trained,
        Self::Objects,
    ];

    pub fn title(self) -> &'static str {
        match self {
            Self::TunedLld => "lld, best options",
            Self::Lld => "lld",
            Self::Gcc => "gcc and GNU ld",
            Self::Bolt => "BOLT, from objects",
            Self::Sotrim => "sotrim",
            Self::Compressed => "sotrim, for compression",
            Self::Fast => "sotrim --effort=fast",
            Self::Trained => "sotrim --profile",
            Self::Objects => "sotrim, from objects",
        }
    }
}

/// Times are wall-clock seconds.
#[derive(Clone, Copy, Default)]
pub struct PeerCosts {
    pub bytes: f64,
    pub deflated: f64,
    pub link: f64,
    pub peak_memory: f64,
    pub run: Option<f64>,
    pub load: Option<f64>,
    pub throw: Option<f64>,
}

/// For each contender. One whose library does not work has none.
pub fn measure(
    library: &'static CorpusLibrary,
    candidate: &LinkerUnderTest,
    cache: &Cache,
) -> Result<Vec<Option<PeerCosts>>> {
    let race = Race::new(library, candidate, cache)?;
    let scratch = tempfile::tempdir()?;
    let mut entries = Vec::new();
    for (number, contender) in Contender::ALL.into_iter().enumerate() {
        let folder = scratch.path().join(number.to_string());
        fs::create_dir(&folder)?;
        let costs = race
            .link(contender, &folder)
            .and_then(|costs| race.prepared.check(&race.subject, &folder).map(|_| costs));
        let is_peer = matches!(contender, Contender::Gcc | Contender::Bolt);
        entries.push(match costs {
            Ok(costs) => Some((folder, costs)),
            Err(error) if is_peer => {
                println!("{}, {}: {error}", library.name, contender.title());
                None
            }
            Err(error) => {
                return Err(format!("{}, {}: {error}", library.name, contender.title()).into());
            }
        });
    }

    let loader = race.probe("load.c", Vec::new())?;
    let thrower = match library.name {
        "yaml-cpp" => Some(race.probe("throw.cpp", vec![race.prepared.reference.join(LIBRARY)])?),
        _ => None,
    };
    for _ in 0..RUNS {
        for (folder, costs) in entries.iter_mut().flatten() {
            keep_best(&mut costs.run, || {
                race.subject
                    .run(&race.prepared.workload, folder, None)
                    .map(drop)
            })?;
            keep_best(&mut costs.load, || {
                run(Command::new(&loader).arg(folder.join(LIBRARY))).map(drop)
            })?;
            if let Some(thrower) = &thrower {
                keep_best(&mut costs.throw, || {
                    run(Command::new(thrower).env("LD_LIBRARY_PATH", &folder)).map(drop)
                })?;
            }
        }
    }
    let is_brief = entries[0]
        .as_ref()
        .is_some_and(|(_, costs)| costs.run < Some(BRIEF));
    if is_brief {
        for (_, costs) in entries.iter_mut().flatten() {
            costs.run = None;
        }
    }
    Ok(entries
        .into_iter()
        .map(|entry| entry.map(|(_, costs)| costs))
        .collect())
}

/// Links the library once in each of five ways, runs nothing, and prints how sotrim's times
/// compare.
pub fn print_link_times(
    library: &'static CorpusLibrary,
    candidate: &LinkerUnderTest,
    cache: &Cache,
) -> Result<()> {
    let race = Race::new(library, candidate, cache)?;
    let seconds =
        |contender| -> Result<f64> { Ok(race.link(contender, tempfile::tempdir()?.path())?.link) };
    let (bolt, lld) = (seconds(Contender::Bolt)?, seconds(Contender::Lld)?);
    for (contender, title, peer) in [
        (Contender::Objects, "from objects, over BOLT", bolt),
        (Contender::Sotrim, "from bitcode, over lld's LTO", lld),
        (Contender::Fast, "with --effort=fast, over lld's LTO", lld),
    ] {
        let ours = seconds(contender)?;
        println!(
            "{:9} {title:35} {ours:6.2} s / {peer:5.2} s = {:.2}",
            library.name,
            ours / peer
        );
    }
    Ok(())
}

fn keep_best(best: &mut Option<f64>, action: impl FnOnce() -> Result<()>) -> Result<()> {
    let start = Instant::now();
    action()?;
    *best = Some(
        start
            .elapsed()
            .as_secs_f64()
            .min(best.unwrap_or(f64::INFINITY)),
    );
    Ok(())
}

struct Race<'a> {
    subject: CorpusBuild,
    prepared: Prepared,
    objects: Prepared,
    candidate: &'a LinkerUnderTest,
    cache: &'a Cache,
}

impl<'a> Race<'a> {
    fn new(
        library: &'static CorpusLibrary,
        candidate: &'a LinkerUnderTest,
        cache: &'a Cache,
    ) -> Result<Self> {
        let subject = |input| CorpusBuild {
            library,
            arch: CorpusArch::X86_64,
            input,
        };
        let (bitcode, objects) = (subject(InputForm::Bitcode), subject(InputForm::Objects));
        Ok(Race {
            prepared: bitcode.prepare(cache)?,
            objects: objects.prepare(cache)?,
            subject: bitcode,
            candidate,
            cache,
        })
    }

    fn link(&self, contender: Contender, folder: &Path) -> Result<PeerCosts> {
        let Race {
            subject, prepared, ..
        } = self;
        let sotrim = |extra: &[&str]| {
            [
                self.candidate.link_flags(),
                extra.iter().map(|flag| format!("-Wl,{flag}")).collect(),
            ]
            .concat()
        };
        let command = match contender {
            Contender::TunedLld => subject.linker(&prepared.objects, &prepared.recipe, folder)?,
            Contender::Lld => subject.linker(&prepared.objects, &[], folder)?,
            Contender::Sotrim => subject.linker(&prepared.objects, &sotrim(&[]), folder)?,
            Contender::Compressed => subject.linker(
                &prepared.objects,
                &sotrim(&["--objective=compressed"]),
                folder,
            )?,
            Contender::Fast => {
                subject.linker(&prepared.objects, &sotrim(&["--effort=fast"]), folder)?
            }
            Contender::Objects => subject.linker(&self.objects.objects, &sotrim(&[]), folder)?,
            Contender::Trained => {
                run(&mut subject.linker(&prepared.objects, &sotrim(&["--instrument"]), folder)?)?;
                let mut workload = subject.workload(&prepared.workload, folder, None);
                run(workload
                    .env("SOTRIM_PROFILE", folder.join("profile"))
                    .current_dir(folder))?;
                subject.linker(&prepared.objects, &sotrim(&["--profile=profile"]), folder)?
            }
            Contender::Gcc => self.gcc(folder)?,
            Contender::Bolt => self.bolt(folder)?,
        };
        let mut timed = Command::new("time");
        timed
            .args(["-f", "%M", "-o", "memory"])
            .arg(command.get_program())
            .args(command.get_args());
        let start = Instant::now();
        run(timed.current_dir(folder))?;
        let link = start.elapsed().as_secs_f64();
        if contender == Contender::Bolt {
            run(Command::new("llvm-strip-22").arg(folder.join(LIBRARY)))?;
        }
        let peak_memory = fs::read_to_string(folder.join("memory"))?.trim().parse()?;
        Ok(PeerCosts {
            bytes: fs::metadata(folder.join(LIBRARY))?.len() as f64,
            deflated: deflated_bytes(folder)?,
            link,
            peak_memory,
            ..PeerCosts::default()
        })
    }

    fn gcc(&self, folder: &Path) -> Result<Command> {
        let CorpusBuild { library, arch, .. } = self.subject;
        let flags: Vec<_> = GCC_FLAGS
            .split_whitespace()
            .chain(library.flags.split_whitespace())
            .collect();
        let name = format!("gcc-lto-{}", library.name);
        let objects = self.subject.compile(
            &name,
            library.files,
            InputForm::Gcc,
            &flags,
            &self.prepared.root,
            self.cache,
        )?;
        let mut gcc = arch.compiler(InputForm::Gcc, objects.cxx);
        gcc.args(GCC_FLAGS.split_whitespace())
            .args(GNU_LD_FLAGS.split_whitespace());
        self.subject.finish_link(gcc, &objects, folder)
    }

    /// BOLT needs symbols and relocations, and breaks packed ones. Only its own run is timed.
    fn bolt(&self, folder: &Path) -> Result<Command> {
        let lld = self.subject.linker(
            &self.objects.objects,
            &["-Wl,--emit-relocs,-z,nopack-relative-relocs".into()],
            folder,
        )?;
        run(Command::new(lld.get_program())
            .args(lld.get_args().filter(|&word| word != "-s"))
            .current_dir(folder))?;
        fs::rename(folder.join(LIBRARY), folder.join("before.so"))?;
        let mut bolt = Command::new("llvm-bolt-22");
        bolt.args(["before.so", "-o", LIBRARY])
            .args(BOLT_FLAGS.split_whitespace());
        Ok(bolt)
    }

    /// Builds one of the small programs that time a single operation.
    fn probe(&self, source: &str, libraries: Vec<PathBuf>) -> Result<PathBuf> {
        let path = Path::new(DRIVERS).join(source);
        let folder = self
            .cache
            .folder("probe", (file_digest(&path)?, &libraries), |folder| {
                let mut clang = self
                    .subject
                    .arch
                    .compiler(InputForm::Objects, source.ends_with(".cpp"));
                clang
                    .args(["-O1", "-Iinclude"])
                    .arg(&path)
                    .args(&libraries)
                    .arg("-o")
                    .arg(folder.join("probe"));
                run(clang.current_dir(&self.prepared.root)).map(drop)
            })?;
        Ok(folder.join("probe"))
    }
}
