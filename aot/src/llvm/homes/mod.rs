//! Conventions of their own for the library's internal functions.
//!
//! A pointer that is handed from function to function, such as an interpreter's state, is copied
//! out of its argument register at each entry and back before each call:
//!
//! ```text
//! push  x20                   bl   first
//! mov   x20, x0               b    second
//! bl    first          =>
//! mov   x0, x20
//! pop   x20
//! b     second
//! ```
//!
//! If all three functions take it in x20, its *home*, the copies go, and so does the saving of x20.
//! A home is callee-saved as before, so unwinding and `longjmp` restore it, and code that knows
//! nothing of it may run in between. Only a function whose every call is in sight gets homes.
//!
//! `shim/homes.cpp` decides what is allowed, this module what pays, and `shim/homes_in_code.cpp`
//! renames the registers.

mod price;
mod search;

use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;

pub use search::choose;

/// The place of an argument among those that go in registers.
pub type Slot = u8;
pub const MOST_SLOTS: usize = 8;
pub const MOST_HOMES: usize = 2;

/// For each home, the parameter that arrives in it.
pub type Homes = [Option<Slot>; MOST_HOMES];

/// What bears on the choice, of one function.
#[derive(Default)]
pub struct Function {
    /// The parameters that may have a home.
    pub movable: Vec<Slot>,
    pub has_unseen_callers: bool,
    /// In reverse postorder.
    pub calls: Vec<Call>,
    /// Its pointer parameters, and the pointers that it passes.
    pub values: Vec<Value>,
}

pub struct Call {
    /// `None` is reached through a pointer, or by a name that others can see.
    pub callee: Option<usize>,
    /// `None` is for what is no pointer, or is made on the spot.
    pub arguments: [Option<usize>; MOST_SLOTS],
    pub is_tail: bool,
}

pub struct Value {
    pub source: Source,
    /// Whether a variable starts from it, and so needs a copy that it may change.
    pub starts_variable: bool,
    /// The calls after which it is still needed, in order.
    pub lives_across: Vec<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Parameter(Slot),
    Result,
    /// An instruction, which can put it in any register.
    Computed,
}

/// A tail call becomes a plain call if it changes a home, since the epilogue restores that. In a
/// cycle of tail calls the stack would then grow without end, so no callee in one gets a home.
pub fn spare_cycles_of_tail_calls(functions: &mut [Function]) {
    // It stands for all code that is out of sight.
    let outside = functions.len() as u32;
    let mut edges = vec![(outside, outside)];
    for (number, function) in (0..).zip(&*functions) {
        if function.has_unseen_callers {
            edges.push((outside, number));
        }
        let tail_calls = function.calls.iter().filter(|call| call.is_tail);
        edges.extend(tail_calls.map(|call| (number, call.callee.map_or(outside, |it| it as u32))));
    }
    let graph = DiGraph::<(), ()>::from_edges(edges);
    for members in kosaraju_scc(&graph) {
        if members.len() > 1 || graph.contains_edge(members[0], members[0]) {
            for member in members {
                if let Some(function) = functions.get_mut(member.index()) {
                    function.movable.clear();
                }
            }
        }
    }
}

/// As many homes as there can be, with each function's parameters in another order.
pub fn fill(functions: &[Function], home_count: usize) -> Vec<Homes> {
    let fill_one = |(number, function): (usize, &Function)| {
        let slots = function
            .movable
            .iter()
            .cycle()
            .skip(number)
            .take(function.movable.len());
        let mut homes = Homes::default();
        for (home, &slot) in homes.iter_mut().take(home_count).zip(slots) {
            *home = Some(slot);
        }
        homes
    };
    functions.iter().enumerate().map(fill_one).collect()
}

/// The value of the function's attribute in `shim/homes.h`.
pub fn attribute(homes: &Homes, registers: &[&str]) -> String {
    let pairs = homes.iter().zip(registers);
    let pairs = pairs.filter_map(|(slot, register)| Some(format!("{}={register}", (*slot)?)));
    pairs.collect::<Vec<_>>().join(",")
}
