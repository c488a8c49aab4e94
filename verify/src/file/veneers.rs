//! Takes the instructions that were moved against Cortex-A53 erratum 835769 back to their places,
//! so that the other checks find them there.

use std::borrow::Cow;

use sotrim_emit::Layout;
use sotrim_isa::Arch;

use crate::file::CheckResult;
use crate::file::loaded::LoadedFile;

/// The top byte of the 64-bit multiplications, none of which depends on its address.
const MULTIPLY: u64 = 0x9b;

pub fn undone<'f>(arch: Arch, bytes: &'f [u8], layout: &Layout) -> CheckResult<Cow<'f, [u8]>> {
    let mut undone = Cow::Borrowed(bytes);
    if layout.erratum_fixes.is_empty() {
        return Ok(undone);
    }
    let file = LoadedFile::read(arch, bytes)?;
    for fix in &layout.erratum_fixes {
        let Some(veneer) = fix.veneer else { continue };
        if file.unsigned(veneer, 4)? >> 24 != MULTIPLY {
            continue;
        }
        require!(
            file.machine.thunk(&file, fix.address)? == veneer,
            "{:#x} does not jump to it",
            fix.address
        );
        require!(
            file.machine.thunk(&file, veneer + 4)? == fix.address + 4,
            "it does not come back from {veneer:#x}"
        );
        undone.to_mut()[file.file_range(fix.address)?][..4].copy_from_slice(file.at(veneer, 4)?);
    }
    Ok(undone)
}
