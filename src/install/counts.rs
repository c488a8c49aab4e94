//! The counts of a portable library's functions, as a profile holds them.

use sotrim_isa::Arch;
use sotrim_portable::format::PortableLibrary;
use sotrim_portable::lower::CountedFunction;
use sotrim_profile::{FunctionKey, Profile};

/// A library numbers its private functions, so their names mean nothing in any other build. In a
/// profile, each name starts with this.
fn prefix(library: &PortableLibrary) -> String {
    format!("abc-{:08x}:", library.checksum())
}

/// The module that writes the counts of `counted` into a profile, in LLVM's text.
pub fn runtime(library: &PortableLibrary, counted: &[CountedFunction], arch: Arch) -> String {
    let prefix = prefix(library);
    let key = |function: &CountedFunction| FunctionKey {
        name: format!("{prefix}{}", function.name).into_bytes(),
        content: function.hash.to_le_bytes(),
        blocks: function.counts.len(),
    };
    sotrim_profile::runtime_for_bitcode(arch, counted.iter().map(key).collect())
}

/// What the profile has of this library, in a fixed order.
pub fn of(library: &PortableLibrary, profile: &Profile) -> Vec<CountedFunction> {
    let prefix = prefix(library);
    let own = |(key, counts): (&FunctionKey, _)| {
        Some(CountedFunction {
            name: str::from_utf8(&key.name)
                .ok()?
                .strip_prefix(&prefix)?
                .into(),
            hash: u64::from_le_bytes(key.content),
            counts,
        })
    };
    let mut functions: Vec<_> = profile.counts().filter_map(own).collect();
    functions.sort_by_key(|it| (it.name.clone(), it.hash, it.counts.len()));
    functions
}
