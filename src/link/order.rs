//! `--symbol-ordering-file`.

use std::collections::HashMap;

use sotrim_cfg::Program;

/// Puts what the `names` define first. Several local symbols may have one name, and a name may
/// define nothing.
pub fn apply(names: &[String], program: &mut Program) {
    if names.is_empty() {
        return;
    }
    let ranks: HashMap<&[u8], usize> = names
        .iter()
        .enumerate()
        .rev()
        .map(|(rank, name)| (name.as_bytes(), rank))
        .collect();
    let mut listed: Vec<_> = program
        .symbols
        .iter()
        .filter_map(|(id, it)| Some((*ranks.get(&*it.name)?, id)))
        .collect();
    listed.sort_unstable();
    program.symbol_order = listed.into_iter().map(|(_, id)| id).collect();
    program.put_listed_first();
}
