//! The two notes that the writer makes: the GNU properties, and the build id.

use rayon::prelude::*;
use sha1::{Digest, Sha1};
use sotrim_cfg::{Program, Protections};

use crate::BuildId;
use crate::elf::{Class, Put};

const BUILD_ID: u32 = 3;
const PROPERTIES: u32 = 5;
/// Where a note's contents start.
pub const HEADER_SIZE: usize = 16;
const HASH_SIZE: u8 = 20;

fn note(kind: u32, contents: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    for field in [4, contents.len() as u32, kind] {
        out.put_u32(field);
    }
    out.extend(b"GNU\0".iter().chain(contents));
    out.resize(out.len().next_multiple_of(4), 0);
    out
}

pub fn properties(program: &Program, class: Class) -> Vec<u8> {
    let features = &program.arch.object_format().features;
    let bits = [
        (Protections::BRANCH_TARGETS, features.branch_targets),
        (Protections::SIGNED_RETURNS, features.signed_returns),
        (Protections::SHADOW_STACK, features.shadow_stack),
    ];
    let bits: u32 = bits
        .iter()
        .filter(|pair| program.protections.contains(pair.0))
        .map(|pair| pair.1)
        .sum();
    let mut properties = program.interface.properties.clone();
    if bits != 0 {
        let value = properties
            .entry(features.property)
            .or_insert_with(|| vec![0; 4]);
        for (byte, more) in value.iter_mut().zip(bits.to_le_bytes()) {
            *byte |= more;
        }
    }
    let mut contents = Vec::new();
    for (kind, value) in properties {
        contents.put_u32(kind);
        contents.put_u32(value.len() as u32);
        contents.extend(value);
        contents.resize(contents.len().next_multiple_of(class.word as usize), 0);
    }
    if contents.is_empty() {
        Vec::new()
    } else {
        note(PROPERTIES, &contents)
    }
}

/// A hash is left as zeros.
pub fn build_id(id: &BuildId) -> Vec<u8> {
    match id {
        BuildId::None => Vec::new(),
        BuildId::Hash(size) => note(BUILD_ID, &vec![0; (*size).min(HASH_SIZE).into()]),
        BuildId::Fixed(bytes) => note(BUILD_ID, bytes),
    }
}

/// The first `size` bytes of a hash of `loaded`, which is taken in pieces so that it can use every
/// thread.
pub fn hash(loaded: &[u8], size: u8) -> Vec<u8> {
    let pieces: Vec<u8> = loaded
        .par_chunks(1 << 20)
        .flat_map_iter(|piece| Sha1::digest(piece).to_vec())
        .collect();
    Sha1::digest(pieces)[..size.min(HASH_SIZE).into()].to_vec()
}
