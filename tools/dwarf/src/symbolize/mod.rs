//! Turns addresses and backtraces into source frames.

mod backtrace;
mod frames;
mod resolve;

use object::elf;
use rustc_hash::FxHashMap;
use sotrim_elf::{ElfFile, compression, demangle};

use crate::Error;
use crate::linked::DescribedFile;
use crate::map::{self, AddressMap, MapIndex};
use backtrace::{BacktraceLine, FrameAddress};
pub use frames::Stack;
use frames::{Frame, MOST_CHOICES, Place};
use resolve::{AddressUse, Resolved, StackAddress};

const FORMAT_VERSION: u32 = 1;

/// What ties a library to its debug file.
#[derive(Debug, Default)]
pub struct DebugIdentity {
    pub build_id: Option<Vec<u8>>,
    /// The name of the debug file.
    pub debug_link: Option<Vec<u8>>,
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
        Ok(DescribedFile::parse(bytes)?.identity())
    }

    pub fn build_id_in_hex(&self) -> Option<String> {
        self.build_id.as_deref().map(hex)
    }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

pub struct Symbolizer {
    pub identity: DebugIdentity,
    map: AddressMap,
    symbols: FxHashMap<Vec<u8>, Vec<u64>>,
}

/// A backtrace with the source frames put in.
pub struct Annotated {
    pub text: String,
    /// Those that have a frame in the library.
    pub stacks: Vec<Stack>,
    /// The build id of a frame that has the library's name, but is from another build.
    pub other_build: Option<String>,
}

impl Symbolizer {
    /// `bytes` are a library with its debug information, or a debug file.
    pub fn new(bytes: &[u8]) -> Result<Symbolizer, Error> {
        let file = DescribedFile::parse(bytes)?;
        Ok(Symbolizer {
            identity: file.identity(),
            map: read_map(&file.0)?,
            symbols: global_addresses(&file.0)?,
        })
    }

    /// The addresses are those of one stack, innermost first, and count from the library's start.
    pub fn addresses(&self, addresses: &[u64]) -> Annotated {
        let stack = self.stack(&plain_stack(addresses));
        let mut text = String::new();
        for (depth, address) in addresses.iter().enumerate() {
            text += &format!("{address:#x}\n{}", indented("", stack.lines(depth)));
        }
        Annotated {
            text,
            stacks: vec![stack],
            other_build: None,
        }
    }

    /// Copies a text, and follows each frame in the library with its source. `names` are those of
    /// the library's files.
    pub fn annotate(&self, text: &str, names: &[&str]) -> Annotated {
        let mut annotated = Annotated {
            text: String::new(),
            stacks: Vec::new(),
            other_build: None,
        };
        let lines: Vec<_> = text
            .lines()
            .map(|line| (line, backtrace::parse(line)))
            .collect();
        let mut last_frame: Option<(usize, Option<u32>)> = None;
        let mut stacks: Vec<Vec<_>> = Vec::new();
        for (index, (line, frame)) in lines.iter().enumerate() {
            let Some(frame) = frame else {
                let addresses = plain_stack(&backtrace::addresses(line));
                if !addresses.is_empty() {
                    stacks.push(addresses.into_iter().map(|it| (index, it)).collect());
                    last_frame = None;
                }
                continue;
            };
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
        let mut additions: FxHashMap<usize, Vec<String>> = FxHashMap::default();
        for frames in stacks
            .iter()
            .filter(|it| it.iter().any(|it| it.1.is_some()))
        {
            let stack = self.stack(&Vec::from_iter(frames.iter().map(|frame| frame.1)));
            for (depth, &(index, _)) in frames.iter().enumerate().filter(|it| it.1.1.is_some()) {
                additions
                    .entry(index)
                    .or_default()
                    .extend(stack.lines(depth));
            }
            annotated.stacks.push(stack);
        }
        for (index, (line, _)) in lines.iter().enumerate() {
            let indent = &line[..line.len() - line.trim_start().len()];
            let added = indented(indent, additions.remove(&index).unwrap_or_default());
            annotated.text += &format!("{line}\n{added}");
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

    fn stack(&self, addresses: &[Option<StackAddress>]) -> Stack {
        let frame = |(address, resolved): (&Option<StackAddress>, Resolved)| {
            let mut frame = Frame {
                address: address.map(|it| it.value),
                ..Frame::default()
            };
            match resolved {
                Resolved::Unknown => {}
                Resolved::Site => frame.calls_outlined = true,
                Resolved::Frames(choices, past) => {
                    let shown = choices.iter().take(MOST_CHOICES);
                    frame.candidates = shown.map(|&it| self.places(it, past)).collect();
                    frame.more_candidates = choices.len().saturating_sub(MOST_CHOICES);
                }
            }
            frame
        };
        let resolved = resolve::resolve(&self.map, addresses);
        Stack {
            format_version: FORMAT_VERSION,
            original_build_id: self.map.original_build_id.as_deref().map(hex),
            frames: addresses.iter().zip(resolved).map(frame).collect(),
        }
    }

    fn places(&self, innermost: MapIndex, past_original: u64) -> Vec<Place> {
        let frame = |index: MapIndex| &self.map.frames[index as usize];
        let string = |index: MapIndex| self.map.strings[index as usize].clone();
        let place = |frame: &map::MapFrame| {
            let name = string(frame.function);
            Place {
                function: demangle(name.as_bytes()).unwrap_or(name),
                file: frame.file.map(string),
                line: frame.line,
                column: frame.column,
                original_address: frame.original.map(|it| u64::from(it) + past_original),
            }
        };
        let nesting = std::iter::successors(Some(frame(innermost)), |it| it.inlined_in.map(frame));
        nesting.map(place).collect()
    }
}

/// The first address is exact, and the others are return addresses.
fn plain_stack(addresses: &[u64]) -> Vec<Option<StackAddress>> {
    let uses = std::iter::once(AddressUse::Exact).chain(std::iter::repeat(AddressUse::Return));
    let frames = addresses.iter().zip(uses);
    frames
        .map(|(&value, used)| Some(StackAddress { value, used }))
        .collect()
}

fn indented(indent: &str, lines: Vec<String>) -> String {
    lines
        .iter()
        .map(|line| format!("{indent}    {line}\n"))
        .collect()
}
