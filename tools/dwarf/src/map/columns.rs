//! Version 3 of the map's encoding. Each field of the frames, ranges and attributions has a column
//! of its own, mostly of differences from a prediction, so that it compresses well.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{
    AddressMap, Attribution, MapCallee, MapFrame, MapFunction, MapIndex, MapRange, RangeKind,
};

/// What a value is expected to depend on.
type Context = [u32; 3];
const ANY: Context = [0; 3];

/// Numbers, each stored as its difference from the last that had the same context. In a new
/// context, it counts from the last that had a new one.
#[derive(Default, Serialize, Deserialize)]
struct Column {
    steps: Vec<i64>,
    #[serde(skip)]
    last: FxHashMap<Context, i64>,
    #[serde(skip)]
    last_new: i64,
    #[serde(skip)]
    read: usize,
}

impl Column {
    fn expected(&self, context: Context) -> i64 {
        self.last.get(&context).copied().unwrap_or(self.last_new)
    }

    fn note(&mut self, context: Context, value: i64) {
        if self.last.insert(context, value).is_none() {
            self.last_new = value;
        }
    }

    fn put(&mut self, context: Context, value: impl Into<i64>) {
        let value = value.into();
        self.steps.push(value - self.expected(context));
        self.note(context, value);
    }

    /// Sets what a value counts from if its context is new.
    fn or_from(&mut self, fallback: u32) -> &mut Column {
        self.last_new = fallback.into();
        self
    }

    fn put_plain(&mut self, value: impl Into<i64>) {
        self.steps.push(value.into());
    }

    fn take_plain<T: TryFrom<i64>>(&mut self) -> Option<T> {
        self.read += 1;
        (*self.steps.get(self.read - 1)?).try_into().ok()
    }

    fn take<T: TryFrom<i64>>(&mut self, context: Context) -> Option<T> {
        let value = self.expected(context).checked_add(self.take_plain()?)?;
        self.note(context, value);
        value.try_into().ok()
    }
}

// Which fields an attribution has. The bits above them count its `asks_for`.
const HAS_FUNCTION: u32 = 1;
const HAS_WORK: u32 = 2;
const CALLS_FUNCTION: u32 = 4;
const CALLS_UNKNOWN: u32 = 8;
/// Its frame is later than that of any attribution before it.
const HAS_NEW_FRAME: u32 = 16;
const FLAG_BITS: u32 = 5;

// What a frame is inlined in. From `NEAR_PARENT` on, the numbers count through `nest_of_last`.
const NO_PARENT: u32 = 0;
const FAR_PARENT: u32 = 1;
const NEAR_PARENT: u32 = 2;

#[derive(Default, Serialize, Deserialize)]
pub struct Columns {
    address_tag: u8,
    soname: Option<String>,
    original_build_id: Option<Vec<u8>>,
    strings: Vec<String>,
    functions: Vec<MapFunction>,
    kinds: Vec<RangeKind>,
    /// Of frames. An optional number is stored one higher, with zero for none.
    parents: Column,
    far_parents: Column,
    names: Column,
    files: Column,
    lines: Column,
    columns: Column,
    addresses: Column,
    /// Of ranges.
    gaps: Column,
    sizes: Column,
    counts: Column,
    /// Of attributions.
    flags: Column,
    new_frames: Column,
    frames: Column,
    hosts: Column,
    works: Column,
    asked: Column,
    callees: Column,
    /// Of the lists of work.
    lengths: Column,
    members: Column,
    /// One past the latest frame that an attribution has had.
    #[serde(skip)]
    frames_seen: MapIndex,
    /// The last line and column of each function. Its inlined copies go through the same ones.
    #[serde(skip)]
    positions: FxHashMap<MapIndex, (u32, u32)>,
}

fn higher(value: Option<u32>) -> i64 {
    value.map_or(0, |value| i64::from(value) + 1)
}

fn lower(value: u64) -> Option<Option<u32>> {
    value.checked_sub(1).map(u32::try_from).transpose().ok()
}

/// A call's place in the source decides which function is inlined there.
fn call_site(frames: &[MapFrame], parent: Option<MapIndex>) -> Option<Context> {
    let Some(parent) = parent else {
        return Some([u32::MAX; 3]);
    };
    let frame = frames.get(parent as usize)?;
    Some([frame.function, frame.line, frame.column])
}

/// The last frame and those that it is inlined in. The next is mostly inlined in one of them.
fn nest_of_last(frames: &[MapFrame]) -> impl Iterator<Item = MapIndex> {
    let last = (frames.len() as MapIndex).checked_sub(1);
    std::iter::successors(last, |&frame| frames[frame as usize].inlined_in)
}

/// The name of the outermost function, which nearly decides an attribution's.
fn outermost(frames: &[MapFrame], frame: MapIndex) -> Option<Context> {
    let mut frame = frames.get(frame as usize)?;
    while let Some(parent) = frame.inlined_in {
        frame = frames.get(parent as usize)?;
    }
    Some([frame.function, 0, 0])
}

/// Numbers the pieces of work in the order of their lists, so that neighbours differ by one.
fn renumber_works(map: &mut AddressMap) {
    let mut numbers = FxHashMap::default();
    let meanings = map.ranges.iter_mut().flat_map(|range| &mut range.meanings);
    let done = meanings.filter_map(|meaning| meaning.work.as_mut());
    for work in map.works.iter_mut().flatten().chain(done) {
        let next = numbers.len() as u32;
        *work = *numbers.entry(*work).or_insert(next);
    }
}

/// Numbers the frames as the source nests them: each is followed by those inlined in it, in the
/// order of their lines. Then the copies of an inlined function are alike, wherever their code is.
fn renumber_frames(map: &mut AddressMap) {
    let old = std::mem::take(&mut map.frames);
    let mut latest_first: Vec<usize> = (0..old.len()).collect();
    latest_first.sort_by_key(|&it| Reverse((old[it].function, old[it].line, old[it].column, it)));
    let (mut pending, mut children) = (Vec::new(), vec![Vec::new(); old.len()]);
    for index in latest_first {
        match old[index].inlined_in {
            Some(parent) => children[parent as usize].push(index),
            None => pending.push(index),
        }
    }
    let mut numbers = vec![0; old.len()];
    while let Some(index) = pending.pop() {
        numbers[index] = map.frames.len() as MapIndex;
        let inlined_in = old[index].inlined_in.map(|it| numbers[it as usize]);
        map.frames.push(MapFrame {
            inlined_in,
            ..old[index]
        });
        pending.append(&mut children[index]);
    }
    for meaning in map.ranges.iter_mut().flat_map(|range| &mut range.meanings) {
        meaning.frame = numbers[meaning.frame as usize];
    }
}

impl Columns {
    pub fn of(mut map: AddressMap) -> Columns {
        renumber_frames(&mut map);
        renumber_works(&mut map);
        let mut out = Columns {
            address_tag: map.address_tag,
            soname: map.soname,
            original_build_id: map.original_build_id,
            strings: map.strings,
            functions: map.functions,
            ..Columns::default()
        };
        for (index, frame) in map.frames.iter().enumerate() {
            let function = [frame.function, 0, 0];
            let site = call_site(&map.frames, frame.inlined_in).unwrap_or(ANY);
            out.put_parent(&map.frames[..index], frame.inlined_in);
            out.names.put(site, frame.function);
            out.files.put(function, higher(frame.file));
            let before = out
                .positions
                .insert(frame.function, (frame.line, frame.column));
            let (line, column) = before.unwrap_or_default();
            out.lines
                .or_from(line)
                .put([frame.function, line, column], frame.line);
            out.columns
                .or_from(0)
                .put([frame.function, frame.line, column], frame.column);
            out.addresses.put(ANY, higher(frame.original));
        }
        let mut end = 0;
        for range in &map.ranges {
            out.kinds.push(range.kind);
            out.gaps.put_plain(range.address.wrapping_sub(end) as i64);
            out.sizes.put_plain(range.size);
            out.counts.put_plain(range.meanings.len() as u32);
            for (meaning, place) in range.meanings.iter().zip(0..) {
                out.put_meaning(&map.frames, meaning, [place, 0, 0]);
            }
            end = range.address + u64::from(range.size);
        }
        for list in &map.works {
            out.lengths.put_plain(list.len() as u32);
            for &work in list {
                out.members.put(ANY, work);
            }
        }
        out
    }

    fn put_parent(&mut self, earlier: &[MapFrame], parent: Option<MapIndex>) {
        let Some(parent) = parent else {
            return self.parents.put_plain(NO_PARENT);
        };
        match nest_of_last(earlier).position(|frame| frame == parent) {
            Some(levels) => self.parents.put_plain(NEAR_PARENT + levels as u32),
            None => {
                self.parents.put_plain(FAR_PARENT);
                self.far_parents
                    .put_plain(earlier.len() as MapIndex - parent);
            }
        }
    }

    /// Neighbouring instructions of shared code mostly list the same users, so each attribution is
    /// compared with the last that had its `place` in the list.
    fn put_meaning(&mut self, frames: &[MapFrame], meaning: &Attribution, place: Context) {
        let mut flags = (meaning.asks_for.len() as u32) << FLAG_BITS;
        if let Some(skipped) = meaning.frame.checked_sub(self.frames_seen) {
            flags |= HAS_NEW_FRAME;
            self.new_frames.put_plain(skipped);
            self.frames.note(place, meaning.frame.into());
            self.frames_seen = meaning.frame + 1;
        } else {
            self.frames.put(place, meaning.frame);
        }
        if let Some(function) = meaning.function {
            flags |= HAS_FUNCTION;
            self.hosts
                .put(outermost(frames, meaning.frame).unwrap_or(ANY), function);
        }
        if let Some(work) = meaning.work {
            flags |= HAS_WORK;
            self.works.put(place, work);
        }
        match meaning.callee {
            MapCallee::Nothing => {}
            MapCallee::Unknown => flags |= CALLS_UNKNOWN,
            MapCallee::Function(callee) => {
                flags |= CALLS_FUNCTION;
                self.callees.put_plain(callee);
            }
        }
        for &list in &meaning.asks_for {
            self.asked.put(ANY, list);
        }
        self.flags.put_plain(flags);
    }

    /// `None` if the columns do not fit together.
    pub fn into_map(mut self) -> Option<AddressMap> {
        let mut frames = Vec::new();
        for _ in 0..self.parents.steps.len() {
            frames.push(self.take_frame(&frames)?);
        }
        let (mut ranges, mut end) = (Vec::new(), 0u64);
        for kind in std::mem::take(&mut self.kinds) {
            let address = end.wrapping_add_signed(self.gaps.take_plain()?);
            let (size, count): (u32, u32) = (self.sizes.take_plain()?, self.counts.take_plain()?);
            let meanings = (0..count).map(|place| self.take_meaning(&frames, [place, 0, 0]));
            let meanings = meanings.collect::<Option<_>>()?;
            ranges.push(MapRange {
                address,
                size,
                kind,
                meanings,
            });
            end = address.wrapping_add(size.into());
        }
        let mut works = Vec::new();
        for length in std::mem::take(&mut self.lengths.steps) {
            works.push(
                (0..length)
                    .map(|_| self.members.take(ANY))
                    .collect::<Option<_>>()?,
            );
        }
        Some(AddressMap {
            address_tag: self.address_tag,
            soname: self.soname,
            original_build_id: self.original_build_id,
            strings: self.strings,
            frames,
            functions: self.functions,
            ranges,
            works,
        })
    }

    fn take_frame(&mut self, earlier: &[MapFrame]) -> Option<MapFrame> {
        let inlined_in = match self.parents.take_plain()? {
            NO_PARENT => None,
            FAR_PARENT => {
                Some((earlier.len() as MapIndex).checked_sub(self.far_parents.take_plain()?)?)
            }
            near => Some(nest_of_last(earlier).nth((near - NEAR_PARENT) as usize)?),
        };
        let function = self.names.take(call_site(earlier, inlined_in)?)?;
        let (last_line, last_column) = self.positions.get(&function).copied().unwrap_or_default();
        let line = self
            .lines
            .or_from(last_line)
            .take([function, last_line, last_column])?;
        let column = self
            .columns
            .or_from(0)
            .take([function, line, last_column])?;
        self.positions.insert(function, (line, column));
        Some(MapFrame {
            function,
            file: lower(self.files.take([function, 0, 0])?)?,
            line,
            column,
            inlined_in,
            original: lower(self.addresses.take(ANY)?)?,
        })
    }

    fn take_meaning(&mut self, frames: &[MapFrame], place: Context) -> Option<Attribution> {
        let flags: u32 = self.flags.take_plain()?;
        let frame = if flags & HAS_NEW_FRAME == 0 {
            self.frames.take(place)?
        } else {
            let frame = self
                .frames_seen
                .checked_add(self.new_frames.take_plain()?)?;
            self.frames.note(place, frame.into());
            self.frames_seen = frame.checked_add(1)?;
            frame
        };
        let optional = |flag: u32, column: &mut Column, context| match flags & flag {
            0 => Some(None),
            _ => column.take(context).map(Some),
        };
        let callee = match flags & (CALLS_FUNCTION | CALLS_UNKNOWN) {
            0 => MapCallee::Nothing,
            CALLS_FUNCTION => MapCallee::Function(self.callees.take_plain()?),
            _ => MapCallee::Unknown,
        };
        Some(Attribution {
            frame,
            function: optional(HAS_FUNCTION, &mut self.hosts, outermost(frames, frame)?)?,
            work: optional(HAS_WORK, &mut self.works, place)?,
            asks_for: (0..flags >> FLAG_BITS)
                .map(|_| self.asked.take(ANY))
                .collect::<Option<_>>()?,
            callee,
        })
    }
}
