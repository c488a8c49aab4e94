//! Links real libraries with lld and with sotrim, runs both, and compares their sizes.

mod ablation;
mod cache;
mod figures;
mod libraries;
mod peer_tables;
mod peers;
mod portable;
mod source;
mod subject;
mod tables;
mod toolchain;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use clap::builder::PossibleValuesParser;
use rayon::prelude::*;

use cache::Cache;
use libraries::{CorpusLibrary, LIBRARIES};
use subject::{CorpusBuild, LIBRARY, LinkerUnderTest};
use toolchain::{CorpusArch, InputForm};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Links real libraries with lld and with sotrim, runs both, and compares their sizes
#[derive(Parser)]
struct Options {
    /// The sotrim-ld to measure
    #[arg(long)]
    linker: PathBuf,
    /// An option for sotrim-ld alone, as in --flag=--verify
    #[arg(long)]
    flag: Vec<String>,
    #[arg(long, value_delimiter = ',', default_value = "aarch64,x86_64,arm,i386")]
    arch: Vec<CorpusArch>,
    #[arg(long, value_delimiter = ',', default_value = "bitcode,objects,gcc")]
    input: Vec<InputForm>,
    /// Measure just these libraries
    #[arg(long, value_delimiter = ',', value_parser = PossibleValuesParser::new(LIBRARIES.iter().map(|library| library.name)))]
    only: Vec<String>,
    /// In place of sizes on every machine, compare size, speed and link time with other tools, on
    /// x86-64
    #[arg(long, conflicts_with_all = ["arch", "input"])]
    peers: bool,
    /// Print only sotrim's link time on x86-64, over BOLT's from objects and over lld's from
    /// bitcode
    #[arg(long, conflicts_with_all = ["arch", "input", "peers", "portable", "passes", "write"])]
    link_times: bool,
    /// Only link with sotrim, and put the libraries in this folder
    #[arg(long, value_name = "FOLDER", conflicts_with_all = ["link_times", "peers", "portable", "passes", "write"])]
    link_into: Option<PathBuf>,
    /// Compare libraries that the sotrim beside the linker installs from portable bitcode with
    /// native builds
    #[arg(long, conflicts_with_all = ["input", "write", "flag"])]
    portable: bool,
    /// Count in the C libraries' portable bitcode on x86-64, install it by those counts, and compare
    /// its time and size with clang -O2 and lld
    #[arg(long, conflicts_with_all = ["arch", "input", "write", "flag", "peers", "portable", "passes", "link_times", "link_into"])]
    recompiled: bool,
    /// In place of the comparison with lld, measure how much the file grows without each pass, or
    /// each of these
    #[arg(long, value_name = "LIST", value_delimiter = ',', num_args = 0..=1, conflicts_with_all = ["peers", "portable"])]
    passes: Option<Vec<String>>,
    /// Where sources, objects and links are kept between runs [default: ~/.cache/sotrim-corpus]
    #[arg(long)]
    cache: Option<PathBuf>,
    /// Write this run's tables to their file in this folder, if every library works
    #[arg(long, value_name = "FOLDER")]
    write: Option<PathBuf>,
}

fn main() -> ExitCode {
    match run(Options::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("sotrim-corpus: error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(options: Options) -> Result<()> {
    let folder = options
        .cache
        .or(std::env::home_dir().map(|home| home.join(".cache/sotrim-corpus")));
    let cache = Cache(std::path::absolute(
        folder.ok_or("no home folder: pass --cache")?,
    )?);
    let linker = std::path::absolute(&options.linker)?;
    let candidate = LinkerUnderTest {
        digest: cache::file_digest(&linker)?,
        linker,
        flags: options.flag,
    };
    let is_chosen = |library: &&CorpusLibrary| {
        let compares_settings = options.peers || options.passes.is_some();
        match options.only.is_empty() {
            true => !(compares_settings && library.is_for_speed()),
            false => options.only.iter().any(|name| name == library.name),
        }
    };
    let libraries: Vec<&'static CorpusLibrary> = LIBRARIES.iter().filter(is_chosen).collect();
    let mut subjects = Vec::new();
    for &arch in &options.arch {
        for &input in &options.input {
            subjects.extend(libraries.iter().map(|library| CorpusBuild {
                library,
                arch,
                input,
            }));
        }
    }

    let figures = options.write.as_deref();
    if options.peers {
        compare_with_peers(&libraries, &candidate, &cache, figures)
    } else if options.link_times {
        libraries
            .iter()
            .try_for_each(|library| peers::print_link_times(library, &candidate, &cache))
    } else if options.portable {
        portable::compare(&libraries, &options.arch, &candidate, &cache)
    } else if options.recompiled {
        portable::compare_recompiled(&libraries, &candidate, &cache)
    } else if let Some(folder) = &options.link_into {
        subjects
            .par_iter()
            .with_max_len(1)
            .try_for_each(|subject| link_into(folder, subject, &candidate, &cache))
    } else if let Some(passes) = &options.passes {
        let text = tables::passes(&ablation::measure(&subjects, passes, &candidate, &cache)?);
        print!("\n{text}");
        figures.map_or(Ok(()), |folder| figures::PASSES.write(folder, &text))
    } else {
        compare_with_lld(&subjects, &candidate, &cache, figures)
    }
}

fn link_into(
    folder: &Path,
    subject: &CorpusBuild,
    candidate: &LinkerUnderTest,
    cache: &Cache,
) -> Result<()> {
    let objects = subject.objects(&subject.source(cache)?, cache)?;
    let library = std::fs::read(subject.link(&objects, candidate, cache)?.join(LIBRARY))?;
    figures::write_file(folder, &format!("{}.so", subject.label()), library)
}

fn compare_with_peers(
    libraries: &[&'static CorpusLibrary],
    candidate: &LinkerUnderTest,
    cache: &Cache,
    figures: Option<&Path>,
) -> Result<()> {
    // One at a time, since they are timed.
    let mut results = Vec::new();
    for library in libraries {
        results.push((library.name, peers::measure(library, candidate, cache)?));
    }
    let text = peer_tables::tables(&results);
    print!("{text}");
    let Some(folder) = figures else { return Ok(()) };
    figures::write_file(folder, figures::PEERS_PLOT, peer_tables::plot(&results))?;
    figures::PEERS.write(folder, &text)
}

fn compare_with_lld(
    subjects: &[CorpusBuild],
    candidate: &LinkerUnderTest,
    cache: &Cache,
    figures: Option<&Path>,
) -> Result<()> {
    let links: Vec<_> = subjects
        .par_iter()
        .with_max_len(1)
        .map(|subject| measure_and_print(subject, candidate, cache))
        .collect();
    let rows: Vec<_> = subjects
        .iter()
        .zip(&links)
        .filter_map(|(subject, link)| Some((subject, link.as_ref()?)))
        .collect();
    if rows.len() < subjects.len() {
        return Err(format!(
            "{} of {} libraries failed",
            subjects.len() - rows.len(),
            subjects.len()
        )
        .into());
    }
    if rows.len() > 1 {
        print!("\n{}", tables::means(&rows));
    }
    figures.map_or(Ok(()), |folder| {
        figures::SIZES.write(folder, &tables::all(&rows))
    })
}

/// Prints one line as soon as it is known, since the whole corpus takes long.
fn measure_and_print(
    subject: &CorpusBuild,
    candidate: &LinkerUnderTest,
    cache: &Cache,
) -> Option<subject::Measurement> {
    let outcome = subject.measure(candidate, cache);
    let line = match &outcome {
        Ok(link) => {
            let (ours, lld, ratio) = (link.stats.output_bytes, link.lld_bytes, link.ratio());
            format!(
                "sotrim {ours:>7} bytes, lld {lld:>7}, ratio {ratio:.3}, same output  {}",
                link.path.display()
            )
        }
        Err(error) => format!("FAILED: {error}"),
    };
    println!("{:25} {line}", subject.label());
    outcome.ok()
}
