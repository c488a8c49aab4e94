//! Puts opaque code and lifted functions in one order.

use sotrim_cfg::{Program, Ranks};

use super::{LayoutUnit, UnitBody};
use crate::sections::is_cfi_check;

/// Opaque code comes first, unless the user listed symbols. The functions are in their final order
/// already, so opaque code then goes between them, wherever control does not run from one into the
/// next.
pub(super) fn merge<'a>(
    program: &Program,
    mut opaque: Vec<LayoutUnit<'a>>,
    functions: Vec<LayoutUnit<'a>>,
) -> Vec<LayoutUnit<'a>> {
    if program.symbol_order.is_empty() {
        opaque.extend(functions);
        return opaque;
    }
    let ranks = Ranks::new(program);
    let rank = |unit: &LayoutUnit| match unit.body {
        UnitBody::Opaque(data) if is_cfi_check(&program.data[data]) => 0,
        UnitBody::Opaque(data) => ranks.of_data(data),
        UnitBody::Function(function) => ranks.of_function(function),
        UnitBody::Plt => Ranks::UNLISTED,
    };
    opaque.sort_by_key(rank);
    let mut opaque = opaque.into_iter().peekable();
    let mut units: Vec<LayoutUnit> = Vec::new();
    for unit in functions {
        let follows_gap = matches!(unit.body, UnitBody::Function(_))
            && !units.last().is_some_and(|last| last.open_ended);
        while follows_gap && let Some(earlier) = opaque.next_if(|next| rank(next) <= rank(&unit)) {
            units.push(earlier);
        }
        units.push(unit);
    }
    units.extend(opaque);
    units
}
