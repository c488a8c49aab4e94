//! A bundle's `native.pb` and `assets.pb`, which say for which devices each folder of a module is.
//! bundletool refuses a bundle where they list a folder that is empty.
//!
//! Both are protocol buffers whose field 1 repeats for each folder. In that, field 1 is the path.

use sotrim_isa::Arch;

/// The tags of fields 1 and 2 where they have a length, and of field 1 as a number.
const FIRST: u8 = 0x0a;
const SECOND: u8 = 0x12;
const FIRST_NUMBER: u8 = 0x08;

/// The contents of the field 1 that `message` starts with, and what follows it.
fn first_field(message: &[u8]) -> Option<(&[u8], &[u8])> {
    let rest = message.strip_prefix(&[FIRST])?;
    let last = rest.iter().take(4).position(|byte| byte & 0x80 == 0)?;
    let (digits, rest) = rest.split_at(last + 1);
    let digits = digits.iter().rev();
    rest.split_at_checked(digits.fold(0, |high, digit| high << 7 | usize::from(digit & 0x7f)))
}

/// The list with only the folders that `is_kept`. `None` if it is malformed.
pub fn retain(mut list: &[u8], is_kept: impl Fn(&str) -> bool) -> Option<Vec<u8>> {
    let mut kept = Vec::new();
    while !list.is_empty() {
        let (folder, rest) = first_field(list)?;
        if is_kept(str::from_utf8(first_field(folder)?.0).ok()?) {
            kept.extend(&list[..list.len() - rest.len()]);
        }
        list = rest;
    }
    Some(kept)
}

/// What `native.pb` has for the folder of an ABI.
pub fn native_folder(arch: Arch) -> Vec<u8> {
    let field = |tag: u8, contents: &[u8]| [&[tag, contents.len() as u8], contents].concat();
    let alias = match arch {
        Arch::Arm => 2,
        Arch::AArch64 => 3,
        Arch::I386 => 4,
        Arch::X86_64 => 5,
    };
    let path = field(FIRST, crate::abi::folder(arch).as_bytes());
    let targeting = field(SECOND, &field(FIRST, &[FIRST_NUMBER, alias]));
    field(FIRST, &[path, targeting].concat())
}
