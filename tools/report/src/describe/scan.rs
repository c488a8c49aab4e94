//! Decodes linked code, to learn where control goes and which addresses it names.
//!
//! This only serves reports, so what cannot be decoded is skipped.

use sotrim_isa::{Flow, InstSet, Reg, Step};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ReferenceUse {
    Call,
    Jump,
    Address,
}

/// Addresses of instructions, in the order that they were scanned in.
#[derive(Default)]
pub struct CodeReferences {
    /// From an instruction to what it names.
    pub references: Vec<(u64, u64, ReferenceUse)>,
    /// Just after each instruction that ends a block.
    pub block_ends: Vec<u64>,
    /// Just after each instruction that control does not go on from.
    pub stops: Vec<u64>,
    /// Just after each call, with the callee or else zero.
    pub calls: Vec<(u64, u64)>,
    /// Just after each return.
    pub returns: Vec<u64>,
}

pub fn scan(set: InstSet, start: u64, code: &[u8], found: &mut CodeReferences) {
    let (isa, mut at) = (set.isa(), 0);
    // The registers that an earlier instruction loaded with a page.
    let mut pages: Vec<(Reg, u64)> = Vec::new();
    while at < code.len() {
        let address = start + at as u64;
        let Ok(decoded) = isa.decode(&code[at..], None) else {
            if let Some((reg, page)) = set.idioms().page_address(&code[at..], address) {
                pages.retain(|(held, _)| *held != reg);
                pages.push((reg, page));
            }
            at += usize::from(isa.alignment());
            continue;
        };
        at += usize::from(decoded.len);
        let (flow, after) = (decoded.op.flow, start + at as u64);
        let target = decoded
            .relative
            .map(|distance| address.wrapping_add_signed(distance));
        let way = match flow {
            Flow::Call => ReferenceUse::Call,
            Flow::Jump | Flow::Branch => ReferenceUse::Jump,
            _ => ReferenceUse::Address,
        };
        found
            .references
            .extend(target.map(|target| (address, target, way)));
        if !pages.is_empty() {
            let in_pages = decoded
                .op
                .steps()
                .iter()
                .copied()
                .filter_map(|step| match step {
                    Step::Compute { address, .. }
                    | Step::Load { address, .. }
                    | Step::Store { address, .. } => {
                        let (base, offset) = address.plain()?;
                        pages
                            .iter()
                            .find(|(held, _)| *held == base)
                            .map(|(_, page)| page.wrapping_add_signed(offset))
                    }
                    _ => None,
                });
            found
                .references
                .extend(in_pages.map(|target| (address, target, ReferenceUse::Address)));
            pages.retain(|(held, _)| !decoded.op.effects.writes.contains(*held));
        }
        if flow.is_call() {
            let callee = if way == ReferenceUse::Call {
                target.unwrap_or(0)
            } else {
                0
            };
            found.calls.push((after, callee));
        } else if flow.ends_block() {
            found.block_ends.push(after);
            if flow != Flow::Branch {
                found.stops.push(after);
            }
            if flow == Flow::Return {
                found.returns.push(after);
            }
        }
    }
}
