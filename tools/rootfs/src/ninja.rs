//! The work as a Ninja file: an independent `shrink` for each library, and a last step that
//! assembles the image.
//!
//! The last step is `sotrim image` again. It finds the fixed point anew, and takes a step's result
//! wherever that has the exports it needs, so a plan that has gone stale costs time and never a
//! symbol.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use sha1::{Digest, Sha1};

use crate::module::MOST_MODULE_BYTES;
use crate::prune::CompactionResult;
use crate::{Compacted, Error, NamedFile};

/// How the steps run sotrim. The paths are absolute.
pub struct Commands<'a> {
    pub sotrim: &'a Path,
    /// Where the paths inside the options start.
    pub working_folder: &'a Path,
    /// For the steps' lists and results.
    pub scratch: &'a Path,
    pub output: &'a Path,
    /// The file that the last step writes the report to.
    pub report: &'a Path,
    /// For every step.
    pub common_options: &'a [OsString],
    /// The files that those options name. A change in one makes every step run again.
    pub common_inputs: &'a [PathBuf],
    /// For the last step.
    pub image_options: &'a [OsString],
}

pub struct NinjaPlan {
    pub ninja: Vec<u8>,
    /// The exports that each step keeps.
    pub lists: Vec<NamedFile>,
}

/// Where a step leaves its result. It depends on the library's bytes, since a changed one need not
/// have a later time.
pub fn prebuilt_path(scratch: &Path, library: &Path, bytes: &[u8]) -> PathBuf {
    let hash = Sha1::new()
        .chain_update(library.as_os_str().as_bytes())
        .chain_update([0])
        .chain_update(bytes)
        .finalize();
    let folder: String = hash[..10]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect();
    scratch
        .join(folder)
        .join(library.file_name().unwrap_or_default())
}

impl Compacted<'_> {
    pub fn plan(&self, commands: &Commands) -> Result<NinjaPlan, Error> {
        let (tree, scratch) = (&self.image.tree, commands.scratch);
        let words = |words: &[OsString]| -> Result<Vec<u8>, Error> {
            Ok(words
                .iter()
                .map(|word| Ok([b" ", &shell_word(word)?[..]].concat()))
                .collect::<Result<Vec<_>, _>>()?
                .concat())
        };
        let mut ninja = Vec::new();
        let mut line = |parts: &[&[u8]]| ninja.extend(parts.concat().into_iter().chain([b'\n']));
        line(&[b"# Written by sotrim image. Each shrink step runs behind $SOTRIM_LAUNCHER, if that is set."]);
        line(&[b"sotrim = ", &shell_word(commands.sotrim)?]);
        line(&[b"folder = ", &shell_word(commands.working_folder)?]);
        line(&[b"options =", &words(commands.common_options)?]);
        line(&[b"builddir = ", &path_word(scratch)?]);
        line(&[b"\nrule shrink\n  description = shrink $in"]);
        line(&[b"  command = cd $folder && $$SOTRIM_LAUNCHER $sotrim shrink --quiet --one-of-many $options $keep $in -o $out"]);
        line(&[b"\nrule assemble\n  description = assemble the image\n  pool = console"]);
        // The image keeps the times of the root, which are older than its libraries.
        line(&[b"  restat = 1\n  command = cd $folder && $sotrim image $options $arguments\n"]);

        let (mut lists, mut results) = (Vec::new(), Vec::new());
        for (id, module) in self.image.modules.iter().filter(|(id, _)| {
            matches!(
                self.outcomes[id.0],
                CompactionResult::Done(..) | CompactionResult::Unchanged(_)
            )
        }) {
            let keep = self.keep(id);
            let is_listable = keep
                .as_ref()
                .is_none_or(|names| names.iter().all(|name| is_plain(name)));
            // What has no step is compacted by the last one.
            let (Ok(input), true) = (path_word(tree.full_path(module.file)), is_listable) else {
                continue;
            };
            let result = prebuilt_path(
                scratch,
                &tree[module.file].path,
                &tree.contents(module.file, MOST_MODULE_BYTES)?,
            );
            let list = result.with_added_extension("keep");
            let mut step = [b"build ", &path_word(&result)?[..], b": shrink ", &input].concat();
            let mut implicit_inputs: Vec<&PathBuf> = commands.common_inputs.iter().collect();
            if keep.is_some() {
                implicit_inputs.push(&list);
            }
            for (index, path) in implicit_inputs.into_iter().enumerate() {
                step.extend(if index == 0 { &b" | "[..] } else { b" " });
                step.extend(path_word(path)?);
            }
            line(&[&step]);
            if let Some(keep) = keep {
                line(&[b"  keep = --keep-only=", &shell_word(&list)?]);
                lists.push((
                    list,
                    keep.iter()
                        .flat_map(|name| name.iter().chain(b"\n"))
                        .copied()
                        .collect(),
                ));
            }
            results.extend([b" $\n    ", &path_word(&result)?[..]].concat());
        }

        let option =
            |name: &str, path: &Path| OsString::from_iter([name.as_ref(), path.as_os_str()]);
        let arguments = [
            tree.root.clone().into(),
            option("--output=", commands.output),
            option("--prebuilt=", scratch),
            option("--stats=", commands.report),
        ];
        line(&[
            b"\nbuild ",
            &path_word(commands.output)?,
            b" ",
            &path_word(commands.report)?,
            b": assemble",
            &results,
        ]);
        line(&[
            b"  arguments =",
            &words(&arguments)?,
            &words(commands.image_options)?,
        ]);
        Ok(NinjaPlan { ninja, lists })
    }
}

/// Whether a keep list can hold the name.
fn is_plain(name: &[u8]) -> bool {
    name.iter()
        .all(|&byte| byte.is_ascii_graphic() && byte != b'#')
}

fn escape(
    word: &OsStr,
    refused: &[u8],
    escaped: impl Fn(u8) -> Option<&'static [u8]>,
) -> Result<Vec<u8>, Error> {
    let bytes = word.as_bytes();
    if bytes.iter().any(|byte| refused.contains(byte)) {
        return Err(Error::NinjaWord(word.to_string_lossy().into()));
    }
    Ok(bytes
        .iter()
        .flat_map(|byte| escaped(*byte).unwrap_or(std::slice::from_ref(byte)))
        .copied()
        .collect())
}

/// A path in a `build` line. Ninja quotes it for the shell in `$in` and `$out`.
fn path_word(path: impl AsRef<OsStr>) -> Result<Vec<u8>, Error> {
    escape(path.as_ref(), b"\r\n|", |byte| match byte {
        b'$' => Some(b"$$"),
        b' ' => Some(b"$ "),
        b':' => Some(b"$:"),
        _ => None,
    })
}

/// One word of a command, in a variable.
fn shell_word(word: impl AsRef<OsStr>) -> Result<Vec<u8>, Error> {
    let quoted = escape(word.as_ref(), b"\r\n", |byte| match byte {
        b'$' => Some(b"$$"),
        b'\'' => Some(b"'\\''"),
        _ => None,
    })?;
    Ok([b"'", &quoted[..], b"'"].concat())
}
