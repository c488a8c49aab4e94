//! The child process that the plug-in runs in. `shim/gcc_host.c` is its other half, and describes
//! the messages.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

use rustix::fs::{MemfdFlags, memfd_create};
use tempfile::TempDir;

use crate::gcc::Plugin;

const PROGRAM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/gcc_host"));

/// A symbol, in the numbers of the plug-in's interface.
pub struct PluginSymbol {
    pub name: Vec<u8>,
    /// Its COMDAT group, or nothing.
    pub group: Vec<u8>,
    pub definition: u64,
    pub kind: u64,
    pub visibility: u64,
    pub size: u64,
}

pub struct PluginHost {
    child: Child,
    replies: BufReader<ChildStdout>,
    /// What the plug-in and gcc print.
    log: File,
    /// It holds copies of the inputs, which may be archive members or pipes, and all of gcc's
    /// temporary files.
    folder: TempDir,
}

impl PluginHost {
    pub fn start(plugin: &Plugin, output: &Path) -> io::Result<PluginHost> {
        let mut program = File::from(memfd_create("sotrim-gcc", MemfdFlags::CLOEXEC)?);
        program.write_all(PROGRAM)?;
        let (folder, log) = (TempDir::with_prefix("sotrim-")?, tempfile::tempfile()?);
        let mut child = Command::new(format!("/proc/self/fd/{}", program.as_raw_fd()))
            .args([folder.path(), &plugin.path, output])
            .args(&plugin.options)
            .env("TMPDIR", folder.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(log.try_clone()?)
            .spawn()?;
        let replies = BufReader::new(child.stdout.take().expect("it is piped"));
        Ok(PluginHost {
            child,
            replies,
            log,
            folder,
        })
    }

    /// The name under which gcc knows an input.
    pub fn path(&self, number: usize) -> PathBuf {
        self.folder.path().join(format!("{number}.o"))
    }

    /// Gives the plug-in an input, with a digit for each of its symbols if it is to be compiled.
    pub fn offer(
        &mut self,
        number: usize,
        bytes: &[u8],
        resolutions: &[u8],
    ) -> io::Result<Vec<PluginSymbol>> {
        let path = self.path(number);
        fs::write(&path, bytes)?;
        self.request(path.as_os_str().as_bytes(), resolutions)?;
        let mut symbols = Vec::new();
        while let Some(numbers) = self.item()? {
            let numbers: Vec<u64> = String::from_utf8_lossy(&numbers)
                .split(' ')
                .flat_map(str::parse)
                .collect();
            let &[definition, kind, visibility, size] = numbers.as_slice() else {
                return Err(io::Error::other("the plug-in gave a malformed symbol"));
            };
            symbols.push(PluginSymbol {
                name: self.field()?,
                group: self.field()?,
                definition,
                kind,
                visibility,
                size,
            });
        }
        self.item()?
            .ok_or_else(|| io::Error::other("the plug-in does not take it for an LTO object"))?;
        Ok(symbols)
    }

    /// The objects that gcc makes of all that was offered.
    pub fn compile(&mut self) -> io::Result<Vec<Vec<u8>>> {
        self.request(b"", b"")?;
        let mut objects = Vec::new();
        while let Some(path) = self.item()? {
            objects.push(fs::read(OsStr::from_bytes(&path))?);
        }
        Ok(objects)
    }

    /// Ends the process, and returns what it printed.
    pub fn finish(&mut self) -> io::Result<String> {
        // With the pipe empty and its input closed, nothing can hold the process up.
        drop(self.child.stdin.take());
        io::copy(&mut self.replies, &mut io::sink())?;
        self.child.wait()?;
        let mut printed = Vec::new();
        self.log.rewind()?;
        self.log.read_to_end(&mut printed)?;
        Ok(String::from_utf8_lossy(&printed).into_owned())
    }

    fn request(&mut self, path: &[u8], digits: &[u8]) -> io::Result<()> {
        let pipe = self.child.stdin.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
        pipe.write_all(&[path, b"\0", digits, b"\0"].concat())
    }

    fn field(&mut self) -> io::Result<Vec<u8>> {
        let mut field = Vec::new();
        self.replies.read_until(0, &mut field)?;
        match field.pop() {
            Some(0) => Ok(field),
            _ => Err(io::Error::other("the plug-in crashed")),
        }
    }

    /// The next field of a list, which an empty one ends.
    fn item(&mut self) -> io::Result<Option<Vec<u8>>> {
        let field = self.field()?;
        Ok(if field.is_empty() { None } else { Some(field) })
    }
}

impl Drop for PluginHost {
    fn drop(&mut self) {
        // Whoever cares for the outcome has asked already.
        let _ = self.finish();
    }
}
