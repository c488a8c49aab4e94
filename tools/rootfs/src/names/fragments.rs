//! Names that a module puts together before it looks them up, as libasound does:
//!
//! ```text
//! sprintf(name, "_snd_pcm_%s_open", type);
//! strcat(version, "_dlsym_pcm_001");
//! ```
//!
//! A format keeps every export that fits it, and a fragment every export that starts or ends with
//! it.

use object::elf;
use rustc_hash::FxHashSet;
use sotrim_elf::LinkedFile;
use sotrim_elf::file::RelocationTable;
use sotrim_isa::linked::UnscannedCode;

use super::pieces::{Immediate, LOOSE_BYTES, Pieces};
use super::{Found, Names, is_name_byte};

/// The wrappers of `dlsym` that do not have it in their names.
const LOOKUPS: [&str; 10] = [
    "dlvsym",
    "g_module_symbol",
    "PR_FindSymbol",
    "PR_FindFunctionSymbol",
    "SDL_LoadFunction",
    "apr_dso_sym",
    "DSO_bind_func",
    "Tcl_FindSymbol",
    "8QLibrary7resolve",
    "GetProcAddress",
];

/// The fewest literal bytes of a format, and letters and digits of a fragment. With fewer, nearly every
/// export would fit. Bytes that nothing is seen to use may look like a short string by chance.
pub const LEAST_IN_USE: usize = 2;
const LEAST_UNUSED: usize = 3;
/// Of a format or a fragment.
const MOST_BYTES: usize = 256;

pub fn looks_up_names(object: &LinkedFile) -> bool {
    let Ok(symbols) = object.symbols() else {
        return true;
    };
    let imports = symbols.global.iter().filter(|symbol| !symbol.is_defined);
    imports
        .map(|it| String::from_utf8_lossy(it.name))
        .any(|name| name.contains("dlsym") || LOOKUPS.iter().any(|lookup| name.contains(lookup)))
}

/// The strings that code or data seems to point to. A linker may have merged one into the end of
/// another.
pub fn used_strings<'a>(object: &LinkedFile<'a>, code: &[(u64, &[u8])]) -> FxHashSet<&'a [u8]> {
    let mut strings = FxHashSet::default();
    let mut note = |address: u64| {
        let bytes = object.bytes_from(address).unwrap_or_default();
        let length = bytes.iter().take(MOST_BYTES).position(|&byte| byte == 0);
        strings.extend(length.map(|length| &bytes[..length]));
    };
    for &(address, bytes) in code {
        let code = UnscannedCode {
            bytes,
            address,
            got: object.tag(elf::DT_PLTGOT),
            is_fixed: object.is_fixed(),
        };
        object
            .arch
            .machine()
            .linked_code
            .guess_addresses(&code, &mut note);
    }
    for table in RelocationTable::ALL {
        for entry in object.relocations(table).unwrap_or_default() {
            note(entry.addend as u64);
        }
    }
    for load in object
        .loads()
        .filter(|it| it.is_writable() || object.is_fixed())
    {
        let word = object.class.word as usize;
        let bytes = object.segment_bytes(load).unwrap_or_default();
        let skipped = (load.address as usize).wrapping_neg() % word;
        for pointer in bytes.get(skipped..).unwrap_or_default().chunks_exact(word) {
            note(object.number(pointer));
        }
    }
    strings
}

fn letters(text: &[u8]) -> usize {
    text.iter().filter(|it| it.is_ascii_alphanumeric()).count()
}

/// A conversion, and the literal text after it.
type Step<'a> = (Conversion, &'a [u8]);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Conversion {
    Text,
    Number,
}

/// The longest end of `string` that could make a name: its first literal text, and the rest.
fn parse(mut string: &[u8]) -> (&[u8], Vec<Step<'_>>) {
    let (mut first, mut steps, mut conversion) = (&string[..0], Vec::new(), None);
    loop {
        let length = string.iter().take_while(|&&it| is_name_byte(it)).count();
        match conversion {
            Some(conversion) => steps.push((conversion, &string[..length])),
            None => (first, steps) = (&string[..length], Vec::new()),
        }
        let Some((&next, rest)) = string[length..].split_first() else {
            return (first, steps);
        };
        let modifiers = rest
            .iter()
            .take_while(|it| b"0123456789$.*-lhz".contains(it));
        (conversion, string) = match (next, &rest[modifiers.count()..]) {
            // The braces are of C++ and Python.
            (b'%', [b's' | b'c', after @ ..]) | (b'{', [b'}', after @ ..]) => {
                (Some(Conversion::Text), after)
            }
            (b'%', [b'd' | b'i' | b'u' | b'x' | b'X', after @ ..]) => {
                (Some(Conversion::Number), after)
            }
            _ => (None, rest),
        };
    }
}

/// Whether the steps can make all of `name`.
fn fits(name: &[u8], steps: &[Step]) -> bool {
    // The lengths that the steps so far can make.
    let mut is_made: Vec<bool> = (0..=name.len()).map(|length| length == 0).collect();
    for &(conversion, text) in steps {
        let (mut next, mut is_open) = (vec![false; is_made.len()], false);
        for start in 0..=name.len() {
            is_open |= is_made[start] && conversion == Conversion::Text;
            if is_open && name[start..].starts_with(text) {
                next[start + text.len()] = true;
            }
            if conversion == Conversion::Number {
                let is_digit = name.get(start).is_some_and(u8::is_ascii_hexdigit);
                is_open = (is_open || is_made[start]) && is_digit;
            }
        }
        is_made = next;
    }
    is_made[name.len()]
}

/// Names are put together from whole words.
fn is_joint(name: &[u8], place: usize) -> bool {
    let is_lower = |byte: Option<&u8>| byte.is_some_and(u8::is_ascii_lowercase);
    !(is_lower(name[..place].last()) && is_lower(name.get(place)))
}

impl Names<'_> {
    pub(super) fn find_completed<'a>(
        &self,
        pieces: &Pieces,
        segments: impl Iterator<Item = &'a [u8]>,
        found: Found,
    ) {
        for string in segments.flat_map(|bytes| bytes.split(|&byte| byte == 0)) {
            // Other data may run straight into a string.
            let start = string.iter().rposition(|it| !(b' '..=b'~').contains(it));
            let string = &string[start.map_or(0, |last| last + 1)..];
            if string.len() >= LEAST_UNUSED {
                self.find_completed_by(string, LEAST_UNUSED, found);
            }
        }
        // `strcpy` and `strcat` of a short literal leave only immediates.
        for string in &pieces.short_strings {
            self.find_completed_by(string, LEAST_IN_USE, found);
        }
        for (index, name) in self.sorted.iter().enumerate() {
            let windows = || name.array_windows::<{ size_of::<Immediate>() }>();
            let mut ends = windows()
                .take(1)
                .chain(windows().rev().take(LOOSE_BYTES + 1));
            if ends.any(|end| pieces.immediates.contains(end)) {
                found(index);
            }
        }
    }

    pub(super) fn find_completed_by(&self, string: &[u8], least: usize, found: Found) {
        let (first, steps) = parse(string);
        let keep_if = |index: usize, is_completed: &dyn Fn(&[u8]) -> bool| {
            if is_completed(self.sorted[index]) {
                found(index);
            }
        };
        let last = steps.last().map_or(first, |step| step.1);
        let in_steps: usize = steps.iter().map(|step| step.1.len()).sum();
        if !steps.is_empty() && first.len() + in_steps >= least {
            let keep_if_fitting =
                |index| keep_if(index, &|name| fits(&name[first.len()..], &steps));
            match first {
                [] => self
                    .ending_with(last)
                    .iter()
                    .copied()
                    .for_each(keep_if_fitting),
                _ => self.starting_with(first).for_each(keep_if_fitting),
            }
        }
        if first.len() == string.len() && letters(first) >= least {
            for index in self.starting_with(first) {
                keep_if(index, &|name| is_joint(name, first.len()));
            }
            for &index in self.ending_with(first) {
                keep_if(index, &|name| is_joint(name, name.len() - first.len()));
            }
        }
    }

    fn ending_with(&self, end: &[u8]) -> &[usize] {
        let is_before = |&index: &usize| self.sorted[index].iter().rev().lt(end.iter().rev());
        let rest = &self.by_end[self.by_end.partition_point(is_before)..];
        &rest[..rest.partition_point(|&index| self.sorted[index].ends_with(end))]
    }
}

#[cfg(test)]
mod tests {
    use super::super::tests::found_by;
    use super::Pieces;

    #[test]
    fn a_format_or_a_fragment_keeps_what_it_could_complete() {
        let exports = "pcm_a_open pcm_b_close ctl_a_open codec7_init";
        for (string, expected) in [
            ("pcm_%s_open", "pcm_a_open"),
            ("no symbol pcm_%.*s_%s", "pcm_a_open pcm_b_close"),
            ("codec%02d_init", "codec7_init"),
            ("%s_b_%s", "pcm_b_close"),
            ("{}_close", "pcm_b_close"),
            ("ctl_", "ctl_a_open"),
            ("open", "ctl_a_open pcm_a_open"),
            ("_init", "codec7_init"),
            ("%s_%s", ""),
            ("pcm_%d_shut", ""),
            ("pcm_%d", ""),
            ("pen", ""),
            ("cannot open", ""),
            ("pcm_%s failed", ""),
        ] {
            let found = found_by(exports, |names, found| {
                names.find_completed(&Pieces::default(), [string.as_bytes()].into_iter(), found);
            });
            assert_eq!(found, expected, "{string}");
        }
    }
}
