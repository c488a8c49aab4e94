//! Finds the frames in the text of a backtrace. A log may have put anything before them.

#[derive(Debug, PartialEq, Eq)]
pub struct BacktraceLine<'a> {
    /// Its depth, where the format gives that.
    pub number: Option<u32>,
    /// The file's name, without its folder.
    pub module: &'a str,
    pub build_id: Option<&'a str>,
    pub place: FrameAddress<'a>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum FrameAddress<'a> {
    Counter(u64),
    /// With no symbol, the offset counts from the library's start.
    Return {
        symbol: &'a str,
        offset: u64,
        loaded: u64,
    },
}

pub fn parse(line: &str) -> Option<BacktraceLine<'_>> {
    tombstone(line).or_else(|| glibc(line))
}

/// The numbers of a line that has nothing but addresses with `0x`.
pub fn addresses(line: &str) -> Vec<u64> {
    let numbers = line
        .split_whitespace()
        .map(|word| hex(word).filter(|_| word.starts_with("0x")));
    numbers.collect::<Option<_>>().unwrap_or_default()
}

/// A library's name without its version, or a debug file's without its ending.
pub fn stem(name: &str) -> &str {
    let name = name
        .strip_suffix(".debug")
        .or(name.strip_suffix(".dbg"))
        .unwrap_or(name);
    name.split_once(".so.")
        .map_or(name.strip_suffix(".so").unwrap_or(name), |(stem, _)| stem)
}

fn hex(digits: &str) -> Option<u64> {
    u64::from_str_radix(digits.strip_prefix("0x").unwrap_or(digits), 16).ok()
}

fn file_name(path: &str) -> &str {
    path.rsplit(['/', '!', ' ', '\t']).next().unwrap_or(path)
}

/// `#01 pc 00000000000012f4  /data/app/base.apk!libfoo.so (offset 0x8000) (run+20) (BuildId: 5f3a)`
fn tombstone(line: &str) -> Option<BacktraceLine<'_>> {
    let (before, rest) = line.split_once(" pc ")?;
    let number = before.trim_end().rsplit_once('#')?.1.parse().ok()?;
    let (counter, rest) = rest.trim_start().split_once(char::is_whitespace)?;
    let path = rest.split(" (").next()?.trim();
    let build_id = rest
        .rsplit_once("(BuildId: ")
        .and_then(|(_, id)| id.split(')').next());
    Some(BacktraceLine {
        number: Some(number),
        module: file_name(path),
        build_id,
        place: FrameAddress::Counter(hex(counter)?),
    })
}

/// `./libfoo.so(run+0x14) [0x7f3c1a2b12f4]`, or with no name before the plus, or with only the
/// brackets.
fn glibc(line: &str) -> Option<BacktraceLine<'_>> {
    let (before, loaded) = line.trim_end().strip_suffix(']')?.rsplit_once("[0x")?;
    let loaded = hex(loaded)?;
    let named = before
        .trim_end()
        .strip_suffix(')')
        .and_then(|it| it.rsplit_once('('))
        .and_then(|(path, place)| {
            let (symbol, offset) = place.rsplit_once('+')?;
            Some((file_name(path), symbol, hex(offset)?))
        });
    let (module, symbol, offset) = named.unwrap_or_default();
    Some(BacktraceLine {
        number: None,
        module,
        build_id: None,
        place: FrameAddress::Return {
            symbol,
            offset,
            loaded,
        },
    })
}
