//! `strings`: tail merging of strings. One that is the end of another is stored inside that one.
//!
//! ```text
//! a: .asciz "out of range"            a: .ascii "out of "
//! b: .asciz "range"            =>     b: .asciz "range"
//! ```
//!
//! It is sound because only entries of mergeable sections are touched, whose addresses the language
//! does not keep apart. A string keeps its alignment, and one that is exported stays apart (rule
//! 4).

use rayon::prelude::*;
use sotrim_cfg::{DataId, Identity, Placement, Program, Target};

use crate::Context;

/// How many longer strings are tried for one that has the alignment which a string needs.
const HOSTS_TRIED: usize = 32;

pub fn run(program: &mut Program, context: &mut Context) {
    let mut exported = program.data.side_table(false);
    for symbol in program
        .symbols
        .values()
        .iter()
        .filter(|symbol| symbol.scope.is_exported())
    {
        if let Some(Target::Data(data)) = symbol.definition.map(|definition| definition.target) {
            exported[data] = true;
        }
    }
    let mut strings: Vec<(DataId, &[u8])> = (program.data_order.iter())
        .map(|&id| (id, &program.data[id]))
        .filter(|(id, data)| {
            data.placement == Placement::String && data.fixups.is_empty() && !exported[*id]
        })
        .filter(|(_, data)| data.identity == Identity::Insignificant)
        .filter_map(|(id, data)| Some((id, data.contents.bytes()?)))
        .collect();
    // Read backwards and sorted from the top, each string comes after all that it ends, and the
    // most aligned of equal strings comes first.
    strings.par_sort_by(|(a, left), (b, right)| {
        right
            .iter()
            .rev()
            .cmp(left.iter().rev())
            .then(program.data[*b].align.cmp(&program.data[*a].align))
    });
    let mut inside = program.data.side_table(None);
    let mut hosts: Vec<(DataId, &[u8])> = Vec::new();
    for (id, bytes) in strings {
        let string = &program.data[id];
        let ending = hosts
            .iter()
            .rev()
            .take(HOSTS_TRIED)
            .take_while(|(_, host)| host.ends_with(bytes));
        let place = ending
            .map(|&(host, all)| (host, (all.len() - bytes.len()) as u32))
            .find(|&(host, offset)| {
                let host = &program.data[host];
                host.align >= string.align && (host.phase + offset) % string.align == string.phase
            });
        match place {
            Some(place) if context.allow() => inside[id] = Some(place),
            _ => hosts.push((id, bytes)),
        }
    }
    for (string, (host, offset)) in inside
        .iter()
        .filter_map(|(string, place)| Some((string, (*place)?)))
    {
        program.lineage.move_data(string, host, offset.into());
        let [string, host] = [string, host].map(Target::Data);
        program
            .lineage
            .hints
            .note_merged(string, host, offset.into());
    }
    program.for_each_ref_mut(|reference| {
        if let Target::Data(data) = reference.target
            && let Some((host, offset)) = inside[data]
        {
            reference.target = Target::Data(host);
            reference.offset += i64::from(offset);
        }
    });
}
