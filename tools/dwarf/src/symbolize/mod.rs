//! Turns addresses and backtraces into source frames.

mod backtrace;
mod resolve;

use object::elf;
use rustc_hash::FxHashMap;
use sotrim_elf::{ElfFile, compression, demangle};

use crate::Error;
use crate::map::{self, AddressMap, MapIndex};
use backtrace::{BacktraceLine, FrameAddress};
use resolve::{AddressUse, Resolved, StackAddress};

/// Code that many functions share is not listed in full.
const MOST_CHOICES: usize = 8;

/// What ties a library to its debug file.
#[derive(Debug, Default)]
pub struct DebugIdentity {
    pub build_id: Option<Vec<u8>>,
    /// The name of the debug file.
    pub debug_link: Option<Vec<u8>>,
}

/// Only the sections are needed, which is all that a debug file has.
fn parse(bytes: &[u8]) -> Result<ElfFile<'_>, Error> {
    let file = ElfFile::parse(bytes).map_err(|_| Error::NotElf)?;
    file.check_sections().map_err(|_| Error::NotElf)?;
    Ok(file)
}

fn read_map(file: &ElfFile) -> Result<AddressMap, Error> {
    let section = file
        .section_named(map::SECTION.as_bytes())
        .ok_or(Error::NoMap)?;
    let stored = file.section_bytes(section).map_err(|_| Error::DamagedMap)?;
    let bytes = compression::unpack(file.class, section.name, section.flags, stored)
        .map_err(|_| Error::DamagedMap)?;
    AddressMap::decode(&bytes)
}

/// The addresses of each global name. Several versions of a symbol may share one.
fn global_addresses(file: &ElfFile) -> Result<FxHashMap<Vec<u8>, Vec<u64>>, Error> {
    let mut addresses: FxHashMap<_, Vec<_>> = FxHashMap::default();
    for table in [elf::SHT_SYMTAB, elf::SHT_DYNSYM] {
        let symbols = file.section_symbols(table).map_err(|_| Error::NotElf)?;
        for symbol in symbols
            .iter()
            .filter(|symbol| symbol.is_defined() && !symbol.is_local())
        {
            addresses
                .entry(symbol.name.to_vec())
                .or_default()
                .push(symbol.value);
        }
    }
    Ok(addresses)
}

impl DebugIdentity {
    pub fn of(bytes: &[u8]) -> Result<DebugIdentity, Error> {
        Ok(DebugIdentity::of_file(&parse(bytes)?))
    }

    fn of_file(file: &ElfFile) -> DebugIdentity {
        DebugIdentity {
            build_id: file.build_id().map(<[u8]>::to_vec),
            debug_link: file.debug_link().map(<[u8]>::to_vec),
        }
    }

    pub fn build_id_in_hex(&self) -> Option<String> {
        self.build_id
            .as_ref()
            .map(|id| id.iter().map(|byte| format!("{byte:02x}")).collect())
    }
}

pub struct Symbolizer {
    pub identity: DebugIdentity,
    map: AddressMap,
    symbols: FxHashMap<Vec<u8>, Vec<u64>>,
}

/// A backtrace with the source frames put in.
pub struct Annotated {
    pub text: String,
    /// How many frames were in the library.
    pub frames: usize,
    /// The build id of a frame that has the library's name, but is from another build.
    pub other_build: Option<String>,
}

impl Symbolizer {
    /// `bytes` are a library with its debug information, or a debug file.
    pub fn new(bytes: &[u8]) -> Result<Symbolizer, Error> {
        let file = parse(bytes)?;
        Ok(Symbolizer {
            identity: DebugIdentity::of_file(&file),
            map: read_map(&file)?,
            symbols: global_addresses(&file)?,
        })
    }

    /// The addresses are those of one stack, innermost first, and count from the library's start.
    pub fn addresses(&self, addresses: &[u64]) -> String {
        let address = |(depth, &value)| {
            Some(StackAddress {
                value,
                used: if depth == 0 {
                    AddressUse::Exact
                } else {
                    AddressUse::Return
                },
            })
        };
        let stack: Vec<_> = addresses.iter().enumerate().map(address).collect();
        let mut text = String::new();
        for (address, resolved) in addresses.iter().zip(resolve::resolve(&self.map, &stack)) {
            text += &format!("{address:#x}\n");
            self.print(&mut text, "", &resolved);
        }
        text
    }

    /// Copies a text, and follows each frame in the library with its source. `names` are those of
    /// the library's files.
    pub fn annotate(&self, text: &str, names: &[&str]) -> Annotated {
        let mut annotated = Annotated {
            text: String::new(),
            frames: 0,
            other_build: None,
        };
        let lines: Vec<_> = text
            .lines()
            .map(|line| (line, backtrace::parse(line)))
            .collect();
        let mut last_frame: Option<(usize, Option<u32>)> = None;
        let mut stacks: Vec<Vec<_>> = Vec::new();
        for (index, (_, frame)) in lines.iter().enumerate() {
            let Some(frame) = frame else { continue };
            // A frame continues a stack if it has the next number, or in a format without numbers
            // the next line.
            let goes_on = last_frame.is_some_and(|(last_line, last_number)| match frame.number {
                Some(own) => last_number.and_then(|number| number.checked_add(1)) == Some(own),
                None => last_line + 1 == index,
            });
            last_frame = Some((index, frame.number));
            let address = self.address(frame, names, &mut annotated.other_build);
            match stacks.last_mut() {
                Some(stack) if goes_on => stack.push((index, address)),
                _ => stacks.push(vec![(index, address)]),
            }
        }
        let mut resolved = FxHashMap::default();
        for stack in stacks {
            let addresses: Vec<_> = stack.iter().map(|frame| frame.1).collect();
            let frames = stack
                .into_iter()
                .zip(resolve::resolve(&self.map, &addresses));
            resolved.extend(
                frames
                    .filter(|((_, address), _)| address.is_some())
                    .map(|((index, _), it)| (index, it)),
            );
        }
        annotated.frames = resolved.len();
        for (index, (line, _)) in lines.iter().enumerate() {
            annotated.text += &format!("{line}\n");
            let indent = &line[..line.len() - line.trim_start().len()];
            if let Some(resolved) = resolved.get(&index) {
                self.print(&mut annotated.text, indent, resolved);
            }
        }
        annotated
    }

    /// `None` for a frame in another module.
    fn address(
        &self,
        line: &BacktraceLine<'_>,
        names: &[&str],
        other_build: &mut Option<String>,
    ) -> Option<StackAddress> {
        let mut names = names.iter().copied().chain(self.map.soname.as_deref());
        let is_named = names.any(|name| backtrace::stem(name) == backtrace::stem(line.module));
        match line.build_id.zip(self.identity.build_id_in_hex()) {
            Some((theirs, ours)) if !theirs.eq_ignore_ascii_case(&ours) => {
                if is_named && other_build.is_none() {
                    *other_build = Some(theirs.to_owned());
                }
                return None;
            }
            Some(_) => {}
            None if is_named => {}
            None => return None,
        }
        let (value, used) = match line.place {
            FrameAddress::Counter(value) => (
                value,
                if line.number == Some(0) {
                    AddressUse::Exact
                } else {
                    AddressUse::InCall
                },
            ),
            FrameAddress::Return {
                symbol: "", offset, ..
            } => (offset, AddressUse::ReturnOrSignal),
            FrameAddress::Return {
                symbol,
                offset,
                loaded,
            } => {
                // Several versions can share a name, but a library is loaded at the start of a
                // page.
                let mut values = self
                    .symbols
                    .get(symbol.as_bytes())?
                    .iter()
                    .map(|start| start.wrapping_add(offset));
                let is_loaded_there = |value: &u64| loaded.wrapping_sub(*value) % 4096 == 0;
                (
                    values.clone().find(is_loaded_there).or(values.next())?,
                    AddressUse::ReturnOrSignal,
                )
            }
        };
        Some(StackAddress { value, used })
    }

    fn print(&self, out: &mut String, indent: &str, resolved: &Resolved) {
        let mut line = |text: &str| *out += &format!("{indent}    {text}\n");
        let frames = match resolved {
            Resolved::Unknown => return line("??"),
            Resolved::Site => return line("(calls the outlined code above)"),
            Resolved::Frames(frames) => frames,
        };
        for (choice, &frame) in frames.iter().take(MOST_CHOICES).enumerate() {
            let nesting = std::iter::successors(Some(frame), |&inner| {
                self.map.frames[inner as usize].inlined_in
            });
            for (depth, frame) in nesting.enumerate() {
                let lead = match (choice, depth) {
                    (0, 0) => "",
                    (_, 0) => "or ",
                    _ => "  inlined in ",
                };
                line(&format!("{lead}{}", self.describe(frame)));
            }
        }
        if let Some(more @ 1..) = frames.len().checked_sub(MOST_CHOICES) {
            line(&format!("or one of {more} more"));
        }
    }

    fn describe(&self, frame: MapIndex) -> String {
        let map::MapFrame {
            function,
            file,
            line,
            column,
            ..
        } = self.map.frames[frame as usize];
        let name = &self.map.strings[function as usize];
        let mut text = demangle(name.as_bytes()).unwrap_or_else(|| name.clone());
        if let Some(file) = file {
            text += &format!(" at {}", self.map.strings[file as usize]);
            for number in [line, column].iter().take_while(|&&number| number > 0) {
                text += &format!(":{number}");
            }
        }
        text.replace(char::is_control, "\u{fffd}")
    }
}
