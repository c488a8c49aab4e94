//! Puts opaque code and lifted functions in one order.

use sotrim_cfg::{Program, Ranks};

use super::{Body, Unit};
use crate::sections::is_cfi_check;

/// Opaque code comes first, unless the user listed symbols. The functions are in their final order already, so opaque
/// code then goes between them, wherever control does not run from one into the next.
pub(super) fn merge<'a>(program: &Program, mut opaque: Vec<Unit<'a>>, functions: Vec<Unit<'a>>) -> Vec<Unit<'a>> {
    if program.symbol_order.is_empty() {
        opaque.extend(functions);
        return opaque;
    }
    let ranks = Ranks::new(program);
    let rank = |unit: &Unit| match unit.body {
        Body::Opaque(data) if is_cfi_check(&program.data[data]) => 0,
        Body::Opaque(data) => ranks.of_data(data),
        Body::Function(function) => ranks.of_function(function),
        Body::Plt => Ranks::UNLISTED,
    };
    opaque.sort_by_key(rank);
    let mut opaque = opaque.into_iter().peekable();
    let mut units: Vec<Unit> = Vec::new();
    for unit in functions {
        let follows_gap = matches!(unit.body, Body::Function(_)) && !units.last().is_some_and(|last| last.open_ended);
        while follows_gap && let Some(earlier) = opaque.next_if(|next| rank(next) <= rank(&unit)) {
            units.push(earlier);
        }
        units.push(unit);
    }
    units.extend(opaque);
    units
}
