//! Links real libraries with lld and with sotrim, runs both, and compares their sizes.

mod ablation;
mod cache;
mod libraries;
mod page;
mod peers;
mod portable;
mod source;
mod standings;
mod subject;
mod tables;
mod toolchain;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use clap::builder::PossibleValuesParser;
use rayon::prelude::*;

use cache::Cache;
use libraries::LIBRARIES;
use page::Part;
use subject::{Candidate, Subject};
use toolchain::{Arch, Input};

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
    arch: Vec<Arch>,
    #[arg(long, value_delimiter = ',', default_value = "bitcode,objects,gcc")]
    input: Vec<Input>,
    /// Measure just these libraries
    #[arg(long, value_delimiter = ',', value_parser = PossibleValuesParser::new(LIBRARIES.iter().map(|library| library.name)))]
    only: Vec<String>,
    /// In place of sizes on every machine, compare size, speed and link time with other tools, on x86-64
    #[arg(long, conflicts_with_all = ["arch", "input"])]
    peers: bool,
    /// Compare the C libraries, installed from portable bitcode by the sotrim beside the linker, with native builds
    #[arg(long, conflicts_with_all = ["input", "write", "flag"])]
    portable: bool,
    /// In place of the comparison with lld, measure how much the file grows without each pass, or each of these
    #[arg(long, value_name = "LIST", value_delimiter = ',', num_args = 0..=1, conflicts_with_all = ["peers", "portable"])]
    passes: Option<Vec<String>>,
    /// Where sources, objects and links are kept between runs [default: ~/.cache/sotrim-corpus]
    #[arg(long)]
    cache: Option<PathBuf>,
    /// Replace this run's tables in this page, if every library works
    #[arg(long, value_name = "PAGE")]
    write: Option<PathBuf>,
}

fn main() -> ExitCode {
    compare(Options::parse()).map_or_else(
        |error| {
            eprintln!("sotrim-corpus: error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn compare(options: Options) -> Result<()> {
    let folder = options.cache.or(std::env::home_dir().map(|home| home.join(".cache/sotrim-corpus")));
    let cache = Cache(std::path::absolute(folder.ok_or("no home folder: pass --cache")?)?);
    let linker = std::path::absolute(&options.linker)?;
    let candidate = Candidate { digest: cache::file_digest(&linker)?, linker, flags: options.flag };
    let chosen = LIBRARIES
        .iter()
        .filter(|library| options.only.is_empty() || options.only.iter().any(|name| name == library.name));
    if options.peers {
        // One at a time, since they are timed.
        let measure =
            |library: &'static libraries::Library| Ok((library.name, peers::measure(library, &candidate, &cache)?));
        let standings = chosen.map(measure).collect::<Result<Vec<_>>>()?;
        let text = standings::tables(&standings);
        print!("{text}");
        let Some(page) = options.write else { return Ok(()) };
        std::fs::write(page.with_extension("svg"), standings::plot(&standings))?;
        return Part::Comparison.write(&page, &text);
    }
    if options.portable {
        return portable::compare(&Vec::from_iter(chosen), &options.arch, &candidate, &cache);
    }
    let mut subjects = Vec::new();
    for &arch in &options.arch {
        for &input in &options.input {
            subjects.extend(chosen.clone().map(|library| Subject { library, arch, input }));
        }
    }
    if let Some(passes) = options.passes {
        let text = tables::passes(&ablation::measure(&subjects, &passes, &candidate, &cache)?);
        print!("\n{text}");
        return options.write.map_or(Ok(()), |page| Part::Passes.write(&page, &text));
    }

    let measure = |subject: &Subject| {
        let outcome = subject.measure(&candidate, &cache);
        let line = outcome.as_ref().map_or_else(
            |error| format!("FAILED: {error}"),
            |link| {
                let (ours, lld, ratio) = (link.stats.output_bytes, link.lld_bytes, link.ratio());
                format!("sotrim {ours:>7} bytes, lld {lld:>7}, ratio {ratio:.3}, same output  {}", link.path.display())
            },
        );
        println!("{:25} {line}", subject.label());
        outcome.ok()
    };
    let links: Vec<_> = subjects.par_iter().with_max_len(1).map(measure).collect();
    let rows: Vec<_> =
        subjects.iter().zip(&links).filter_map(|(subject, link)| Some((subject, link.as_ref()?))).collect();
    if rows.len() < subjects.len() {
        return Err(format!("{} of {} libraries failed", subjects.len() - rows.len(), subjects.len()).into());
    }
    if rows.len() > 1 {
        print!("\n{}", tables::means(&rows));
    }
    options.write.map_or(Ok(()), |page| Part::Comparison.write(&page, &tables::all(&rows)))
}
