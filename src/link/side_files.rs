//! `-Map` and `--report`, which describe a library as it is linked.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use sotrim_cfg::MergedBitcode;
use sotrim_cfg::Program;
use sotrim_emit::Image;
use sotrim_report::{LinkFacts, LinkOutput, OpaqueSize, PassSaving};

use crate::files::{FileMode, Staged};
use crate::link::Config;
use crate::{Error, Report, overwrite};

/// What a library was written from, and so what its map and its report describe.
pub struct Subject {
    pub program: Program,
    pub bitcode: Option<MergedBitcode>,
}

pub fn map_path(config: &Config) -> Result<Option<PathBuf>, Error> {
    config
        .map
        .as_ref()
        .map(|pattern| path_for(pattern, &config.output, "map"))
        .transpose()
}

pub fn report_path(config: &Config) -> Result<Option<PathBuf>, Error> {
    let Some(pattern) = &config.report else {
        return Ok(None);
    };
    if pattern == "%" {
        return Err(Error::usage(
            "--report=% is the library's own name; choose a format with %.json or %.html",
        ));
    }
    path_for(pattern, &config.output, "json").map(Some)
}

pub fn stage(
    config: &Config,
    Subject { program, bitcode }: &Subject,
    image: &Image,
    summary: &Report,
) -> Result<Vec<Staged>, Error> {
    let mut staged = Vec::new();
    let output = &LinkOutput {
        program,
        layout: &image.layout,
        bytes: &image.bytes,
        bitcode: bitcode.as_ref(),
    };
    if let Some(path) = map_path(config)? {
        staged.push(Staged::new(
            &path,
            sotrim_report::link_map(output).as_bytes(),
            FileMode::Text,
        )?);
    }
    if let Some(path) = report_path(config)? {
        let name = config
            .output
            .file_name()
            .unwrap_or_default()
            .to_string_lossy();
        let report = sotrim_report::SizeReport::of_link(&name, output, link_facts(summary))
            .map_err(|fault| Error::malformed(&config.output, fault.to_string()))?;
        let text = if path.extension().is_some_and(|it| it == "html") {
            report.to_html()
        } else {
            report.to_json()
        };
        staged.push(Staged::new(&path, text.as_bytes(), FileMode::Text)?);
    }
    Ok(staged)
}

/// The path of a file that goes with the library. As in GNU ld's `-Map`, `pattern` may be a folder,
/// or have a `%` that stands for the output. So one setting can serve all the libraries of a build.
pub fn path_for(pattern: &Path, output: &Path, extension: &str) -> Result<PathBuf, Error> {
    let bytes = pattern.as_os_str().as_bytes();
    let path = match bytes.iter().position(|&byte| byte == b'%') {
        _ if pattern.is_dir() => pattern
            .join(output.file_name().unwrap_or_default())
            .with_added_extension(extension),
        Some(at) => {
            let joined = [
                &bytes[..at],
                output.as_os_str().as_bytes(),
                &bytes[at + 1..],
            ]
            .concat();
            let extension = if at + 1 == bytes.len() { extension } else { "" };
            Path::new(OsStr::from_bytes(&joined)).with_added_extension(extension)
        }
        None => pattern.into(),
    };
    if overwrite::is_same_file(&path, output) {
        return Err(Error::usage(format!(
            "{} is the library itself",
            path.display()
        )));
    }
    Ok(path)
}

fn link_facts(summary: &Report) -> LinkFacts {
    let passes = summary.passes.iter().cloned();
    let opaque = summary.opaque.iter().cloned();
    LinkFacts {
        baseline_bytes: summary.baseline_bytes,
        code_bytes: summary.code_bytes,
        lifted_bytes: summary.lifted_bytes,
        passes: passes
            .map(|it| PassSaving {
                name: it.name,
                rewrites: it.rewrites,
                bytes_saved: it.bytes_saved,
            })
            .collect(),
        opaque: opaque
            .map(|it| OpaqueSize {
                name: it.name,
                input: it.input,
                bytes: it.bytes,
                reason: it.reason,
            })
            .collect(),
    }
}
