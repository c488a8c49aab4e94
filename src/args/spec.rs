//! The shape of an option, and how words are matched to options.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::sync::LazyLock;

use super::state::ParseState;
use super::table::GROUPS;
use super::value::OptionValue;

pub struct Spec {
    /// As help shows it: `-o, --output=FILE`, or `--build-id[=STYLE]` for a value that may be left
    /// out.
    pub spelling: &'static str,
    pub help: &'static str,
    pub apply: fn(&mut ParseState, OptionValue<'_>) -> Result<(), String>,
}

pub struct Group {
    pub dialect: Dialect,
    pub support: Support,
    pub specs: &'static [Spec],
}

/// Which linkers know an option.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Dialect {
    Gnu,
    Lld,
    Sotrim,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Support {
    Honoured,
    /// The library means the same without it.
    Ignored,
    Refused,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Takes {
    Nothing,
    /// Only after `=`.
    Optional,
    Value(&'static str),
}

impl Spec {
    /// Without their dashes.
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        let names = self.spelling.split(['=', '[']).next().unwrap_or_default();
        names
            .split([',', ' '])
            .filter(|word| word.starts_with('-'))
            .map(|word| word.trim_start_matches('-'))
    }

    /// The last of its names, which is the longest.
    pub fn long_name(&self) -> &'static str {
        self.names().last().expect("every option has a name")
    }

    pub fn takes(&self) -> Takes {
        match self.spelling.rsplit_once(['=', ' ']) {
            _ if self.spelling.ends_with(']') => Takes::Optional,
            Some((_, value)) if !value.starts_with('-') => Takes::Value(value),
            _ => Takes::Nothing,
        }
    }
}

/// An input, or an option with its value.
pub struct Arg<'a> {
    /// The one or two words that spell it.
    pub words: &'a [OsString],
    pub meaning: Meaning<'a>,
}

pub enum Meaning<'a> {
    Input,
    Option(&'static Group, &'static Spec, &'a OsStr),
    MissingValue,
    Unknown,
}

pub fn scan(mut words: &[OsString]) -> impl Iterator<Item = Arg<'_>> {
    std::iter::from_fn(move || {
        let word = words.first()?.as_bytes();
        let (meaning, count) = match (word, find(word)) {
            ([b'-', _, ..], None) => (Meaning::Unknown, 1),
            (_, None) => (Meaning::Input, 1),
            (_, Some((group, spec, attached))) => match (attached, spec.takes(), words.get(1)) {
                (None, Takes::Value(_), Some(next)) => (Meaning::Option(group, spec, next), 2),
                (None, Takes::Value(_), None) => (Meaning::MissingValue, 1),
                _ => (
                    Meaning::Option(group, spec, OsStr::from_bytes(attached.unwrap_or_default())),
                    1,
                ),
            },
        };
        Some(Arg {
            words: words.split_off(..count)?,
            meaning,
        })
    })
}

/// The option that a word starts, and the value that is attached to it.
fn find(word: &[u8]) -> Option<(&'static Group, &'static Spec, Option<&[u8]>)> {
    let short = word.strip_prefix(b"-")?;
    let long = short.strip_prefix(b"-").unwrap_or(short);
    let mut halves = long.splitn(2, |&byte| byte == b'=');
    let (name, value) = (halves.next()?, halves.next());
    // `-lfoo` and `-ofoo` are never long options, whatever follows.
    let may_be_long = name.len() > 1 && !matches!(short, [b'l' | b'o', ..]);
    if may_be_long && let Some(found) = named(name, value) {
        return Some(found);
    }
    let (letter, rest) = short.split_at_checked(1)?;
    named(letter, if rest.is_empty() { None } else { Some(rest) })
}

pub fn named<'a>(
    name: &[u8],
    value: Option<&'a [u8]>,
) -> Option<(&'static Group, &'static Spec, Option<&'a [u8]>)> {
    type Options = Vec<(&'static Group, &'static Spec)>;
    // A generated command line may have an option for each symbol.
    static BY_NAME: LazyLock<HashMap<&[u8], Options>> = LazyLock::new(|| {
        let mut by_name: HashMap<_, Options> = HashMap::new();
        for group in GROUPS.iter() {
            for spec in group.specs {
                for name in spec.names() {
                    by_name
                        .entry(name.as_bytes())
                        .or_default()
                        .push((group, spec));
                }
            }
        }
        by_name
    });
    let &(group, spec) = BY_NAME
        .get(name)?
        .iter()
        .find(|(_, spec)| value.is_none() || spec.takes() != Takes::Nothing)?;
    Some((group, spec, value))
}

/// Options whose effect is a statement over the `State` and the `Value`.
macro_rules! options {
    (|$state:ident, $value:ident| $($spelling:literal $help:literal => $effect:expr;)*) => {
        &[$(Spec {
            spelling: $spelling,
            help: $help,
            apply: |$state, $value| {
                let _ = (&$state, $value);
                $effect;
                Ok(())
            },
        },)*]
    };
}

/// Options that leave the `State` alone.
macro_rules! inert {
    ($($spelling:literal $($help:literal)?;)*) => {
        &[$(Spec { spelling: $spelling, help: concat!($($help)?), apply: |_, _| Ok(()) },)*]
    };
}

pub(super) use {inert, options};
